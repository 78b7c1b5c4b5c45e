"""What must be the same in a training that is interrupted and in the job that resumes it.

A resumed job has fresh keys and masks. It is usually free, so it must give nothing new. Each
owner checks its own record of the unfinished job, but could edit that record. So it also gives the
coordinator a *fingerprint*: a hash of its inputs under its own key. The coordinator compares that
with the first before it tells anyone a number of matches, and ends the checkpoint before it tells
the verdict. An owner that sends an old fingerprint with new rows thus gets only one verdict.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from vertree.core.errors import RefusalError
from vertree.core.protocols.job_settings import JobSettings

Facts = dict[str, Any]
"""Values that JSON can hold, by the names that a user knows them by."""


def job_facts(
    owners: Sequence[str], settings: JobSettings, dataset: str = "local", model: str = "local"
) -> Facts:
    """List a training's terms, and this party's release, since another may round otherwise."""
    values = settings.spelled_out().model_dump(mode="json")
    tree = values.pop("tree")
    names = {"owners": list(owners), "dataset": dataset, "model": model}
    return {"vertree's release": version("vertree"), **names, "learner": None, **tree, **values}


def changed_names(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return the names whose values differ."""
    return [name for name in {**then, **now} if then.get(name) != now.get(name)]


def require_same_terms(then: Facts, now: Facts) -> None:
    """Raise a `RefusalError` that lists the first few changes between two `job_facts`, if any."""
    if names := changed_names(then, now):
        changes = (
            f"{name} was {json.dumps(then.get(name))} and is now {json.dumps(now.get(name))}"
            for name in names[:3]
        )
        raise RefusalError(f"cannot resume: {'; '.join(changes)}")
