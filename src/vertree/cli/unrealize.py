"""The command that un-realizes a table."""

from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Literal

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, refuse
from vertree.cli.flags import (
    READING,
    SINGLE_TREE,
    AsJson,
    Given,
    Overwrite,
    TablePath,
    flags,
    labelled_reading,
    without,
)
from vertree.cli.output import print_json, print_table, say_notes, showing_progress
from vertree.core.settings.base import parse
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.files import write_private
from vertree.core.system.folders import new_folder


@flags(
    reading=without(READING, "weight", "exposure", "hold_out", "monotone"),
    tree=without(SINGLE_TREE, "target_bins", "regroup"),
)
def unrealize(
    table: TablePath,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the sets go.")],
    algorithm: Annotated[Literal["ua", "mua"], typer.Option(help="mua drops duplicates.")] = "ua",
    tables: Annotated[
        bool, typer.Option("--tables", help="Also write Du and Dp as CSV, up to 10 million cells.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    reading: Given,
    tree: Given,
) -> None:
    """Un-realize a table, for study. The result gives the rows away, so keep it to yourself.

    Example: vertree unrealize diabetes.arff --label class --max-bins 3 --out sets
    """
    from vertree.core.prepare.dataset import Dataset
    from vertree.core.unrealization.stored import SETS_FILE
    from vertree.scenarios.studies.unrealizing import size_rows, study

    job, tree = job_and_tree(assigned(assignments, tree), {}, tree)
    refuse(job, "unrealize")
    settings = parse(TrainingSettings, {"tree": tree})
    read_settings = labelled_reading(reading)
    stale = ("du.csv", "dp.csv", "dropped.csv")
    with new_folder(out, overwrite, SETS_FILE, stale) as folder, showing_progress("un-realizing"):
        dataset = Dataset.read(table, settings, read_settings)
        stored, found = study(dataset, algorithm)
        files = {SETS_FILE: stored.model_dump_json()} | (stored.plain_tables() if tables else {})
        for name, content in files.items():
            write_private(folder / name, content)
    say_notes(dataset.notes)
    if as_json:
        print_json(found)
        return
    print_table(size_rows(found["sizes"]))
    print(
        f"An attack on these sets without Du recovered {found['recovered']:.1%} of the "
        f"{found['rows']:,} binned rows. With Du, anyone recovers them all.\n"
    )
    rows = [["node", "Gini, original", "Gini, un-realized"]]
    for pair in zip_longest(*found["gini"].values()):
        node = pair[0] or pair[1]
        values = (f"{side['gini']:.6f}" if side else "-" for side in pair)
        rows.append(["  " * node["depth"] + (node["condition"] or "all rows"), *values])
    print_table(rows)
    print(f"The two trees and their Gini values {'agree' if found['same_tree'] else 'DIFFER'}.")
