"""The command that hides rules."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, refuse
from vertree.cli.flags import (
    READING,
    SINGLE_TREE,
    AsJson,
    Given,
    Overwrite,
    flags,
    is_scenario,
    labelled_reading,
    without,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.core.errors import InputError, printable
from vertree.core.settings.base import parse
from vertree.core.settings.training import TreeSettings
from vertree.core.system.files import refuse_existing_file, write_private
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    from vertree.core.render.summary import Json
    from vertree.scenarios.scenario import Scenario

_BINNING = {"max_bins", "target_bins", "regroup"}
_EXACT_TREE = without(SINGLE_TREE, *_BINNING)
_READING = without(
    READING, "weight", "exposure", "hold_out", "positive", "accept_drift", "monotone"
)
_LEARNERS = {"c45": "C4.5", "cart": "CART"}


@flags(reading=_READING, tree=_EXACT_TREE)
def hide(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table, or a scenario's TOML.")],
    *,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="As --list prints it. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The edited table. For a scenario, a folder."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Change no cell in this column.")
    ] = None,
    max_cells: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: a twentieth of the cells.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Only print the tree's rules.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    reading: Given,
    tree: Given,
) -> None:
    """Change a few cells so that trees grown from a table no longer show a rule.

    Example: vertree hide t.csv --label y --rule "a = t and b <= 3.5" --out shared.csv
    """
    from vertree.core.render.text import as_rules
    from vertree.scenarios.scenario import OwnerFile, load_scenario
    from vertree.scenarios.studies.hiding import Subject

    if not listing and not (rule and out):
        raise InputError("name a --rule and an --out, or pass --list to see the rules")
    job, tree = job_and_tree(assigned(assignments, tree), {}, tree)
    refuse([*job, *tree.keys() & _BINNING], "hide")
    scenario = load_scenario(table, tree=tree) if is_scenario(table) else None
    if scenario and reading:
        raise InputError("a scenario has its own reading settings, so leave those flags out")
    if scenario and scenario.join != "inner":
        raise InputError('hiding edits the rows that all files have, so it needs join = "inner"')
    if scenario:
        subject = Subject.of(scenario.owners, scenario.tree)
    else:
        file = OwnerFile.model_construct(data=table, **dict(labelled_reading(reading)))
        subject = Subject.of({"table": file}, parse(TreeSettings, tree))
    if listing or not (rule and out):
        rules = as_rules(subject.tree.root)
        if as_json:
            print_json({"rules": rules.splitlines()})
        else:
            print(rules)
        return
    destination = (
        _scenario_copy(scenario, out, overwrite) if scenario else _copy(table, out, overwrite)
    )
    with destination as paths, showing_progress("hiding") as progress:
        verdict = subject.hide(rule, keep or (), max_cells, progress)
        subject.write(verdict, paths)
    say_notes(subject.pool.table.notes)
    show = print_json if as_json else _print_hiding
    show(subject.report(verdict))
    say(f"wrote {out}. Keep this report to yourself: it names the rule and the true values")


@contextmanager
def _copy(table: Path, out: Path, overwrite: bool) -> Iterator[dict[str, Path]]:
    from vertree.core.system.packing import packing_of
    from vertree.core.tables.read.formats import format_of
    from vertree.core.tables.rewrite import require_rewritable

    if out.exists() and out.samefile(table):
        raise InputError("--out names the table itself, whose true values would be lost")
    require_rewritable(table)
    packing = packing_of(table)
    # A .zip keeps the name of its member, which tells the format.
    if packing_of(out) != packing or (packing != ".zip" and format_of(out) != format_of(table)):
        raise InputError(f"the output keeps the input's format, so end its name like {table.name}")
    refuse_existing_file(out, overwrite)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, table.name)
        yield {"table": draft}
        write_private(out, draft.read_bytes())


@contextmanager
def _scenario_copy(scenario: "Scenario", out: Path, overwrite: bool) -> Iterator[dict[str, Path]]:
    import tomli_w

    from vertree.core.tables.rewrite import require_rewritable
    from vertree.scenarios.data.split import SCENARIO_FILE

    for file in scenario.owners.values():
        require_rewritable(file.data)
    if any(out.resolve() == file.data.resolve().parent for file in scenario.owners.values()):
        raise InputError("--out names the folder of the true files, which would be lost")
    names = {
        name: name + "".join(file.data.suffixes[-2:]) for name, file in scenario.owners.items()
    }
    with new_folder(out, overwrite, SCENARIO_FILE) as folder:
        yield {name: folder / file_name for name, file_name in names.items()}
        copy = scenario.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        for name, file_name in names.items():
            copy["owners"][name]["data"] = file_name
        write_private(folder / SCENARIO_FILE, tomli_w.dumps(copy))


def _print_hiding(report: "Json") -> None:
    for when, tree in report["trees"].items():
        print(f"The tree {when}:\n{tree}\n")
    cells = ([cell["id"], cell["column"], cell["old"], cell["new"]] for cell in report["cells"])
    print_table([["row", "column", "was", "is"], *cells], text_columns=4)
    kept = report["other_nodes"] - len(report["lost_nodes"])
    how = "The rows stayed in the parent" if report["local"] else "Some rows moved to other leaves"
    print(
        f"Cells changed: {len(report['cells']):,}. {how}. "
        f"Other nodes kept: {kept} of {report['other_nodes']}."
    )
    for heading, key in (("changed or gone", "lost_nodes"), ("new", "new_nodes")):
        for rule in report[key]:
            print(f"  {heading}: {printable(rule)}")
    print()
    print_table(metric_rows(report["metrics"]))


def metric_rows(metrics: "Json", printed: "Json | None" = None) -> list[list[str]]:
    """Return a table with a column for each learner, before and after hiding.

    Any figures that a paper `printed` follow ours in brackets.
    """
    forms = {
        "correct": ("correct", ","),
        "wrong": ("incorrect", ","),
        "kappa": ("kappa", ".3f"),
        "mae": ("MAE", ".4f"),
        "rmse": ("RMSE", ".4f"),
        "rae": ("relative absolute error", ".3%"),
        "rrse": ("root relative squared error", ".3%"),
    }

    def formatted(scores: "Json", rows: int) -> list[str]:
        scores = scores | {"wrong": rows - scores["correct"]}
        return [format(scores[key], form) for key, (_, form) in forms.items()]

    columns = [["", *(name for name, _ in forms.values())]]
    for when, learners in metrics.items():
        for learner, scores in learners.items():
            rows = scores["rows"]
            texts = formatted(scores, rows)
            if printed:
                theirs = formatted(printed[when][learner], rows)
                texts = [f"{ours} ({paper})" for ours, paper in zip(texts, theirs, strict=True)]
            columns.append([f"{_LEARNERS[learner]} {when}", *texts])
    return [list(row) for row in zip(*columns, strict=True)]
