"""The command that shows vertree at work on made-up owners."""

import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, refuse
from vertree.cli.flags import TREE, AsJson, Given, Overwrite, flags, without
from vertree.cli.output import print_json, print_table, say_notes, showing_progress
from vertree.cli.train import STARTING, print_findings
from vertree.core.errors import VertreeError
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    from vertree.core.model.predictions import Predictions
    from vertree.scenarios.results import Result
    from vertree.scenarios.scenario import ScenarioFile

_BOOSTING = {"learner": "boost", "trees": 6, "learning_rate": 0.7, "max_depth": 3}
"""A small model, to be quick. The default 50 trees come to the same verdict."""
_PATIENT = "P0005"
"""The first patient whom the scenario holds out, so that the model has not seen the answer."""
_POSITIVE = "malignant"
_REASONS_SHOWN = 3
_WIDTH = 80
_OPENING = """\
A clinic has diagnoses. A lab and an imaging centre have other measurements of
most of its patients. Each of these made-up owners is a process that reads only
its own file, and a fourth process coordinates.
"""


@flags(tree=without(TREE, "task", "target_bins"))
def demo(
    *,
    protocols: Annotated[
        bool, typer.Option("--protocols", help="Instead, grow one tree under each protocol.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the scenario here.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    tree: Given,
) -> None:
    """Boost across three owners, and show who matches, the verdict and one explained answer.

    Example: vertree demo --out demo
    """
    from vertree.scenarios.data.demo import write_demo
    from vertree.scenarios.data.split import SCENARIO_FILE
    from vertree.scenarios.scenario import load_scenario

    job, tree = job_and_tree(assigned(assignments, tree), {}, tree)
    refuse(job.keys() & {"protocol"}, "demo, whose --protocols runs each of vertree's own")
    if not protocols and tree.get("learner", "boost") == "boost":
        tree = _BOOSTING | tree
    with ExitStack() as stack:
        if out:
            folder = stack.enter_context(new_folder(out, overwrite, SCENARIO_FILE))
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        scenario = load_scenario(write_demo(folder), **job, tree=tree)
        if protocols:
            _compare_protocols(scenario, as_json)
        else:
            _tell_story(scenario, as_json)


def _tell_story(scenario: "ScenarioFile", as_json: bool) -> None:
    """Train once, ask about one patient, and print what the clinic comes to know."""
    from vertree.scenarios import train

    with showing_progress("training, and asking about one patient"):
        result = train.train(scenario.for_run().settings, train.setups_of(scenario))
        answer = None if as_json else _ask_about_patient(scenario, result)
    say_notes(result.notes)
    if answer is None:
        print_json(result.as_json())
        return
    print(_OPENING)
    _print_matches(result)
    _print_verdict(result)
    _print_answer(answer)
    print("In a deployment, each partner approves the model first, and answers are counted.")


def _ask_about_patient(scenario: "ScenarioFile", result: "Result") -> "Predictions":
    """Return the answer for one row of the clinic's, explained if the protocol can do that."""
    from pyarrow import compute, csv

    from vertree.core.model.predictions import Question
    from vertree.core.settings.reading import ReadSettings
    from vertree.scenarios.data.demo import ID_COLUMN, LABEL_OWNER, reasons_of
    from vertree.scenarios.predict import predict

    patients = csv.read_csv(scenario.label_owner.data)
    row = patients.filter(compute.field(ID_COLUMN) == _PATIENT)
    files = {
        name: (row, ReadSettings())
        if name == LABEL_OWNER
        else (owner.data, ReadSettings(reasons=reasons_of(name)))
        for name, owner in scenario.owners.items()
    }
    can_explain = result.protocol == "mpc"
    question = Question(probabilities=True, explain=can_explain)
    return predict(result.model, files, question, _POSITIVE if can_explain else None).predictions


def _print_matches(result: "Result") -> None:
    from vertree.scenarios.data.demo import LABEL_OWNER

    rows = result.rows
    counts = " and ".join(f"{name} has {count}" for name, count in rows["partners"].items())
    print("1. Who matches")
    print(f"Of the clinic's {rows['owners'][LABEL_OWNER]} patients, {counts}.")
    print(
        f"The model trains on {rows['train']} rows, and {rows['test']} are held out to test it.\n"
    )


def _print_verdict(result: "Result") -> None:
    print("2. The verdict")
    for sentence in result.verdict["text"].splitlines():
        print(textwrap.fill(sentence, _WIDTH))
    print()


def _print_answer(answer: "Predictions") -> None:
    (place,) = answer.answer_of_row
    prediction = str(answer.answers[place])
    probability = answer.probabilities[prediction][place]
    print("3. One answer")
    print(f"Patient {_PATIENT} is predicted {prediction}, with probability {probability:.2f}.")
    reasons = {
        name.removeprefix("why:"): contribution
        for name, (contribution,) in answer.explanations.items()
        if name != "base" and contribution
    }
    strongest = sorted(reasons, key=lambda name: -abs(reasons[name]))[:_REASONS_SHOWN]
    lines = [[name, f"{reasons[name]:+.2f}"] for name in strongest]
    if lines:
        print_table([["main reasons", f"towards {_POSITIVE}"], *lines])


def _compare_protocols(scenario: "ScenarioFile", as_json: bool) -> None:
    """Train under each protocol that serves the settings, and print what each cost and showed."""
    from vertree.core.render.kinds import kind_of
    from vertree.scenarios import train
    from vertree.scenarios.reports import tables

    results = {}
    with showing_progress(STARTING) as progress:
        for protocol in PROTOCOLS.builtin:
            if scenario.objection_of(protocol):
                continue
            progress(f"starting three owners and a coordinator: {protocol}")
            settings = scenario.changed(protocol=protocol).for_run().settings
            results[protocol] = train.train(settings, train.setups_of(scenario))
    first = next(iter(results.values()))
    if any(result.trees != first.trees for result in results.values()):
        raise VertreeError("the protocols grew different trees, which is a bug in vertree")
    costs = {name: result.cost for name, result in results.items()}
    if as_json:
        print_json(first.as_json() | {"protocols": costs})
        return
    print_findings(first)
    able = "" if len(results) == len(PROTOCOLS.builtin) else " that serves these settings"
    print(f"Every protocol{able} grew {kind_of(first.model).same_model}.\n")
    print_table(tables.costs(costs))
    for protocol in results:
        print_table(tables.disclosures(protocol, scenario.join), text_columns=2)
