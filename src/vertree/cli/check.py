"""The command that lists every owner's objections to a job, without running it."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree
from vertree.cli.configs import WAITING, Config, DatasetName, ModelName, coordinator_config
from vertree.cli.coordinator import coordinator
from vertree.cli.flags import JOB, TREE, AsJson, Given, flags
from vertree.cli.output import print_json, showing_progress
from vertree.cli.predict import Explain, Probabilities, Threshold, Without
from vertree.core.errors import InputError, RefusalError, printable
from vertree.core.settings.base import parse

if TYPE_CHECKING:
    from vertree.core.protocols.jobs.check import Objection


@coordinator.command()
@flags(job=JOB, tree=TREE)
def check(
    config: Config,
    *,
    command: Annotated[
        Literal["train", "predict", "serve"],
        typer.Option("--for", help="The command to check, whose flags this one takes."),
    ] = "train",
    dataset: DatasetName = None,
    model: ModelName = None,
    probabilities: Probabilities = False,
    explain: Explain = False,
    threshold: Threshold = None,
    without: Without = None,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
) -> None:
    """List the lines that each owner's policy lacks for a job. Nothing is run or charged.

    Example: vertree coordinator check notary/config.toml --learner boost --trees 100
    """
    from vertree.coordinator.checking import check_training, check_use
    from vertree.core.model.predictions import Question
    from vertree.core.protocols.jobs.predict import Prediction
    from vertree.core.protocols.jobs.serve import Service

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    question = parse(
        Question, {"probabilities": probabilities, "threshold": threshold, "explain": explain}
    )
    if command == "train" and (without or question != Question()):
        raise InputError("those flags are for the use of a model; add --for predict or --for serve")
    if command != "train" and (job or tree):
        raise InputError(f"--for {command} takes none of a training's settings")
    settings = coordinator_config(config, dataset, model).changed(**job, tree=tree)
    with showing_progress(WAITING):
        if command == "train":
            objections = check_training(settings)
        else:
            kind = Prediction if command == "predict" else Service
            objections = check_use(settings, kind, question, without or ())
    if as_json:
        listed = {name: list(map(asdict, found)) for name, found in objections.items()}
        print_json({"objections": listed})
    else:
        print("\n\n".join(_as_toml(name, found) for name, found in objections.items()))
    if objectors := [name for name, found in objections.items() if found]:
        raise RefusalError(f"{' and '.join(objectors)} would refuse the job")


def _as_toml(owner: str, objections: "list[Objection]") -> str:
    """Return one owner's lines, each once and under its reasons. All else is a comment."""
    reasons: dict[str, list[str]] = {}
    for objection in objections:
        reasons.setdefault(objection.line, []).append(objection.reason)
    if not reasons:
        return f"# {owner} has no objection."
    lines = [f"# {owner}, where no line helps: {reason}" for reason in reasons.pop("", ())]
    if reasons:
        lines.append(f"# {owner}: put these under [policy], in place of any with the same key.")
    for line, of_line in reasons.items():
        lines += [*(f"# {reason}" for reason in dict.fromkeys(of_line)), line]
    return "\n".join(map(printable, lines))
