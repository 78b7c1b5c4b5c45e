"""A deployed owner's metrics.

They hold only what its log and its budgets' records hold, and so no ID and no value. In particular
an owner is told no count of matches in prediction, so that rate is the coordinator's to report.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily

from vertree.core.crypto.expiry import Expiries
from vertree.core.errors import InputError, RefusalError
from vertree.core.settings.toml import load
from vertree.parties.admission import DeployedAdmission, version_of
from vertree.parties.config import DatasetFile, OwnerConfig
from vertree.parties.site import ENDINGS, Site
from vertree.parties.state import State
from vertree.wire.monitoring import CertificateCollector


class OwnerMetrics:
    """Keeps one owner's `registry`, to which its service may add. A scrape reads from the disk."""

    def __init__(self, site: Site, path: Path, config: OwnerConfig, state: State) -> None:
        """`path` is the config file, and `config` what it held when the owner started."""
        self._site = site
        self._path = path
        self._config = config
        self._folder = config.folder
        self._state = state
        self._admitted: dict[str, DeployedAdmission] = {}
        self._digests: dict[Path, tuple[object, str]] = {}
        """For each dataset's file, its version when it was last hashed, and that hash."""
        self.registry = CollectorRegistry()
        counter = partial(Counter, registry=self.registry)
        self._asked = counter("vertree_jobs_asked", "Jobs that were asked for.", ["kind"])
        self._ended = counter("vertree_jobs_ended", "Jobs that have ended.", ["ending"])
        self._refusals = counter("vertree_refusals", "Jobs that this owner refused.")
        self._match_rate = Gauge(
            "vertree_match_rate",
            "The fraction of the offered rows that matched, in the last job that told this owner.",
            ["dataset"],
            registry=self.registry,
        )
        for ending in ENDINGS:
            self._ended.labels(ending)  # A series that starts at 1 hides its first rise.
        self.registry.register(self)
        self.registry.register(CertificateCollector(self.expiries))

    def note_asked(self, kind: str) -> None:
        """Count a job of this kind, whether or not it is let in."""
        self._asked.labels(kind).inc()

    def note_admitted(self, admission: DeployedAdmission) -> None:
        """Remember a job that was let in, so as to read what it was told once it ends."""
        self._admitted[admission.terms.job] = admission

    def note_ending(self, job: str, ending: str, cause: str | Exception) -> None:
        """Count a job's ending as it is logged, and keep any match rate that the job logged."""
        self._ended.labels(ending).inc()
        if isinstance(cause, RefusalError):
            self._refusals.inc()
        admission = self._admitted.pop(job, None)
        if admission and (matched := admission.heard.get("rows_matched")) is not None:
            # A count that is rounded to tens may pass the rows offered.
            rate = min(1.0, matched / max(1, admission.heard["rows_offered"]))
            self._match_rate.labels(admission.terms.dataset).set(rate)

    def expiries(self) -> Expiries:
        """Return when the certificates in use expire. Two of them change only with a restart."""
        self._read_config()
        return self._config.expiries() | {
            "identity": self._site.identity.certificate.parsed.not_valid_after_utc,
            "coordinator": self._site.coordinator.parsed.not_valid_after_utc,
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield what is left of each budget, under the policy as it now stands."""
        yield GaugeMetricFamily(
            "vertree_config_readable", "Whether the config file can be used.", self._read_config()
        )
        config = self._config
        policy = config.policy
        jobs = GaugeMetricFamily(
            "vertree_jobs_left", "Jobs that a dataset has left.", labels=["dataset", "budget"]
        )
        for name, file in config.datasets.items():
            with suppress(InputError):  # The job that meets an unreadable file says why.
                spent = self._state.spent_on(name, self._digest(file))
                jobs.add_metric(
                    [name, "jobs_per_dataset"], max(0, policy.jobs_per_dataset - spent.jobs)
                )
                jobs.add_metric([name, "table_jobs"], max(0, policy.table_jobs - spent.table_jobs))
        yield jobs
        rows = GaugeMetricFamily(
            "vertree_predicted_rows_left",
            "Rows that a training may still be offered.",
            labels=["model", "training"],
        )
        for model in sorted(folder.name for folder in self._folder.glob("models/*")):
            for training in self._state.trainings(model):
                with suppress(InputError):
                    offered = sum(given.rows for given in self._state.answers_by(training))
                    rows.add_metric([model, training], max(0, policy.predicted_rows - offered))
        yield rows

    def _read_config(self) -> bool:
        """Take up the config file's content and return True, or else keep the last good one."""
        try:
            self._config = load(OwnerConfig, self._path)
        except InputError:
            return False
        return True

    def _digest(self, file: DatasetFile) -> str:
        """Hash a file once for each version. A scrape runs no query, so a database has no hash."""
        if not isinstance(file.data, Path):
            return ""
        version = version_of(file.data)
        if file.data not in self._digests or self._digests[file.data][0] != version:
            self._digests[file.data] = version, file.digest()
        return self._digests[file.data][1]
