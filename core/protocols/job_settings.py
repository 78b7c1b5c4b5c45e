"""A training's settings across owners, and whether the chosen protocol can serve them."""

from typing import Any, Self

from pydantic import Field, model_validator

from vertree.core.errors import InputError, RefusalError
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import NumberLabels
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.base import parse
from vertree.core.settings.options import Extensible
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.tree.boost import BoostOptions

_STAND_IN = "shuffle"
_OPTIONS_OF_FULL_BOOSTING = ("loss", "subsample", "colsample", "max_columns")


class JobSettings(TrainingSettings, Extensible):
    """How a job trains across owners, with the protocol's own options."""

    model_config = Extensible.model_config
    registry = PROTOCOLS

    protocol: str = Field(default="mpc", description="mpc, shuffle, paillier, plain, or a plug-in.")

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        """Check a protocol that is named. `for_local_job` and `spelled_out` check the default."""
        if "protocol" in self.model_fields_set and (objection := self.objection_of(self.protocol)):
            raise ValueError(f"{objection}; {self.alternatives()}")
        return self

    def objection_of(self, name: str) -> str | None:
        """Why that protocol cannot serve these settings, if it cannot."""
        if PROTOCOLS[name].counts_only and self.tree.is_boosting:
            return _only_counts(name, "boost")
        if self.sample_rows and name != "mpc":
            return f"{name} cannot take sample_rows, whose choice of rows would show the labels"
        if self.tree.regroup and not PROTOCOLS[name].regroups:
            return f"{name} cannot regroup"
        if self.tree.is_boosting and not PROTOCOLS[name].serves_all_of_boosting:
            options = BoostOptions.of(self.tree)
            for key in _OPTIONS_OF_FULL_BOOSTING:
                if getattr(options, key) != BoostOptions.model_fields[key].default:
                    return f"{name} does not serve {key} = {getattr(options, key)}"
        return PROTOCOLS[name].objection(self)

    def alternatives(self, needs_sums: bool = False) -> str:
        """The end of an error message, naming the built-in protocols that serve these settings."""
        names = [
            name
            for name in PROTOCOLS.builtin
            if not self.objection_of(name) and not (needs_sums and PROTOCOLS[name].counts_only)
        ]
        if not names:
            return "no protocol serves all of these settings"
        return f"use protocol {' or '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}"

    def require_mpc(self, command: str) -> None:
        """Raise an `InputError` unless `mpc` serves these settings, for a command that needs it."""
        if self.protocol != "mpc":
            raise InputError(f"{command} needs protocol mpc, not {self.protocol}")
        if objection := self.objection_of("mpc"):
            raise InputError(f"{command} needs protocol mpc, and {objection}")

    def for_local_job(self) -> tuple[Self, list[str]]:
        """A copy that names its protocol, and a note for the user if another had to stand in.

        Where one user holds every file, `shuffle` stands in for a default that cannot serve.
        """
        objection = self.objection_of(self.protocol)
        if objection is None or self.objection_of(_STAND_IN):
            return self.changed(protocol=self.protocol), []
        note = f"{objection}, so this job used {_STAND_IN}, whose coordinator sees count tables"
        return self.changed(protocol=_STAND_IN), [note]

    def with_settings(self, **settings: Any) -> Self:
        """A checked copy, given the job's and the tree's settings side by side."""
        tree = dict(settings.pop("tree", {}))
        for key in [key for key in settings if key not in type(self).model_fields]:
            if key in TreeSettings.model_fields or key in TreeSettings.known_keys():
                tree[key] = settings.pop(key)
        return self.changed(**settings, tree=tree)

    def spelled_out(self) -> "JobSettings":
        """A copy with exactly the options that take effect, so that no party's defaults count."""
        if objection := self.objection_of(self.protocol):
            raise InputError(f"bad setting: {objection}; {self.alternatives()}")
        job = self.model_dump(include=set(JobSettings.model_fields)) | dict(self.options)
        tree = self.tree.model_dump(include=set(TreeSettings.model_fields)) | dict(
            self.tree.options
        )
        if tree["target_bins"] is None:
            tree["target_bins"] = PROTOCOLS[self.protocol].target_bins
        if tree["regroup"] is None:
            tree["regroup"] = PROTOCOLS[self.protocol].regroups
        return parse(JobSettings, job | {"tree": tree})


def check_served(settings: JobSettings, dataset: Dataset) -> None:
    """Raise a `RefusalError` if an owner's dataset needs more than the protocol can do."""
    if dataset.reading.monotone and not PROTOCOLS[settings.protocol].serves_all_of_boosting:
        raise RefusalError(f"{settings.protocol} does not serve monotone columns; use protocol mpc")
    if PROTOCOLS[settings.protocol].counts_only and dataset.labels:
        remedy = settings.alternatives(needs_sums=True)
        if dataset.table.weights is not None:
            raise RefusalError(f"{_only_counts(settings.protocol, 'take row weights')}; {remedy}")
        if isinstance(dataset.labels, NumberLabels) and not settings.tree.target_bins:
            raise RefusalError(
                f"{_only_counts(settings.protocol, 'take target_bins = 0')}; {remedy}"
            )


def _only_counts(protocol: str, deed: str) -> str:
    return f"{protocol} only counts rows, so it cannot {deed}"
