"""The command that makes a scenario out of one table."""

from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.flags import (
    OWNERS,
    READING,
    AsJson,
    Given,
    Overwrite,
    TablePath,
    flags,
    labelled_reading,
    without,
)
from vertree.cli.output import print_json, say_notes
from vertree.core.system.folders import new_folder


@flags(reading=without(READING, "accept_drift", "monotone") | {"group": OWNERS["group"]})
def split(
    table: TablePath,
    *,
    owners: Annotated[int, typer.Option(metavar="N", help="How many owners.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Shuffles each file's rows.")] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: Given,
) -> None:
    """Cut one table into owners' files and a scenario.

    Example: vertree split iris.arff --label class --owners 3 --out iris
    """
    from vertree.core.prepare.special_columns import read_for_training
    from vertree.scenarios.data.split import SCENARIO_FILE, blocks, cut, write_scenario

    settings = labelled_reading(reading)
    with new_folder(out, overwrite, SCENARIO_FILE) as folder:
        whole, held = read_for_training(table, settings)
        portions = cut(whole, settings, blocks(range(len(whole.columns)), owners), held)
        write_scenario(folder, portions, seed)
    say_notes(whole.notes)
    columns = {
        name: [column.name for column in portion.table.columns]
        for name, portion in portions.items()
    }
    if as_json:
        print_json({"scenario": str(out / SCENARIO_FILE), "rows": len(whole), "owners": columns})
    else:
        print(out / SCENARIO_FILE)
