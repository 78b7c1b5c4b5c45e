"""How `coordinator jobs` lists a model's trainings.

A score is the verdict's metric, on held-out rows if there were any. So two scores compare only if
their trainings held out the same rows. An approval is "unknown" if the partner does not answer.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vertree.cli.output import print_json, print_table, say_notes

if TYPE_CHECKING:
    from vertree.coordinator.deployed import CoordinatorConfig
    from vertree.core.model.parts import CoordinatorPart

_MAIN_SETTINGS = ("trees", "learning_rate", "max_depth")
_SETS = {"test": "held-out rows", "cv": "cross-validated rows", "train": "training rows"}


def list_trainings(config: "CoordinatorConfig", as_json: bool) -> None:
    """Print each of the model's trainings, with its settings, its score and its approvals."""
    from vertree.coordinator.deployed import approvals_of
    from vertree.coordinator.grants import GIVES_ANSWERS, UNKNOWN
    from vertree.coordinator.models import job_in_use, jobs_of, load_job

    parts = [load_job(config.models, job) for job in jobs_of(config.models)]
    in_use = job_in_use(config.models)
    approvals = approvals_of(config, parts)
    silent = {
        name for by_name in approvals.values() for name in by_name if by_name[name] == UNKNOWN
    }
    say_notes(
        f"{name} could not be reached, so its approvals are unknown" for name in sorted(silent)
    )
    say_notes(
        f"{name} gives no answers from the training in use: {grant}"
        for name, grant in approvals.get(in_use, {}).items()
        if grant not in (*GIVES_ANSWERS, UNKNOWN)
    )
    jobs: list[dict[str, Any]] = [
        {
            "job": part.job,
            "protocol": part.protocol,
            "learner": part.settings.tree.learner,
            "in_use": part.job == in_use,
            "owners": part.owners,
            "settings": part.settings.model_dump(mode="json"),
            "score": _score_of(part),
            "approvals": approvals[part.job],
        }
        for part in parts
    ]
    if as_json:
        print_json({"jobs": jobs})
        return
    for job, settings in zip(jobs, _telling_settings(jobs), strict=True):
        grants = ", ".join(f"{name}: {grant}" for name, grant in job["approvals"].items())
        lines = [
            ["job", f"{job['job']}, in use" if job["in_use"] else job["job"]],
            ["settings", f"{job['learner']} under {job['protocol']}: {settings}"],
            ["score", _score_text(job["score"])],
            ["approvals", grants],
        ]
        print_table(lines, text_columns=2)


def _score_of(part: "CoordinatorPart") -> dict[str, Any]:
    """Return the verdict's metric, on the most telling rows that the training measured."""
    from vertree.core.model.storage import Model
    from vertree.core.render.summary import summary

    described = summary(Model(part, {}))
    name = part.diagnostics.most_telling or next(name for name in _SETS if name in part.scores)
    measured = described["metrics"][name]
    if name in described["assessment"]:
        metric = described["assessment"][name]["metric"]
    else:
        metric = next(
            (key for key in ("auc", "d2", "r2") if measured.get(key) is not None), "accuracy"
        )
    return {"metric": metric, "value": measured.get(metric), "on": name, "rows": measured["rows"]}


def _score_text(score: Mapping[str, Any]) -> str:
    from vertree.core.render.verdict import METRIC_NAMES, short_figure

    metric = METRIC_NAMES[score["metric"]]
    return f"{metric} {short_figure(score['value'])} on {score['rows']:,} {_SETS[score['on']]}"


def _telling_settings(jobs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Spell out each job's main settings, and any others in which the jobs differ."""
    by_job = []
    for job in jobs:
        settings = {**job["settings"]["tree"], **job["settings"], "owners": job["owners"]}
        del settings["tree"], settings["learner"]
        by_job.append({key: json.dumps(value) for key, value in settings.items()})

    def is_telling(key: str) -> bool:
        values = {settings[key] for settings in by_job if key in settings}
        return key in _MAIN_SETTINGS or len(values) > 1

    return [
        ", ".join(
            f"{key} = {value}"
            for key, value in settings.items()
            if is_telling(key) and value != "null"
        )
        for settings in by_job
    ]
