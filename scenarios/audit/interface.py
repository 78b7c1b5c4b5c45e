"""The audit of a scenario, for scripts and notebooks."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vertree.core.render.summary import Json
from vertree.scenarios.audit import findings
from vertree.scenarios.scenario import load_scenario
from vertree.scenarios.train import setups_of


def audit(
    scenario: str | os.PathLike[str],
    *,
    jobs: int = 1,
    coalitions: Sequence[Sequence[str]] = (),
    attacks: findings.AttackOptions | None = None,
    **settings: Any,
) -> Json:
    """Audit a scenario's file, and return what `vertree audit --json` prints.

    Attackers pool their views of this many `jobs`. Each of the `coalitions` lists parties that
    attack together, as in `[["coordinator", "bank"]]`. `attacks` has options by attack, and
    `settings` override the scenario's.
    """
    loaded = load_scenario(Path(scenario), **settings).for_run()
    return findings.audit(loaded.settings, setups_of(loaded), attacks, jobs, coalitions)
