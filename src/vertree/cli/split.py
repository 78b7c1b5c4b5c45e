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
from vertree.core.settings.base import parse
from vertree.core.system.folders import new_folder


@flags(reading=without(READING, "accept_drift", "monotone") | {"group": OWNERS["group"]})
def split(
    table: TablePath,
    *,
    owners: Annotated[int, typer.Option(metavar="N", help="How many owners.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    imbalance: Annotated[
        float | None,
        typer.Option(metavar="X", help="Deal at random, unequally: 0 is even, 10 lopsided."),
    ] = None,
    correlation: Annotated[
        float | None,
        typer.Option(metavar="X", help="0 keeps correlated columns together, and 1 parts them."),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Decides the dealing and the rows' order.")
    ] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: Given,
) -> None:
    """Cut one table into owners' files and a scenario.

    Example: vertree split iris.arff --label class --owners 3 --out iris
    """
    from vertree.core.prepare.special_columns import read_for_training
    from vertree.scenarios.data.dealing import Dealing, values_of
    from vertree.scenarios.data.split import SCENARIO_FILE, cut, write_scenario

    settings = labelled_reading(reading)
    tuning = {"imbalance": imbalance, "correlation": correlation}
    dealing = parse(Dealing, {"owners": owners, "seed": seed, **tuning})
    with new_folder(out, overwrite, SCENARIO_FILE) as folder:
        whole, held = read_for_training(table, settings)
        portions = cut(whole, settings, dealing.places(values_of(whole.columns)), held)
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
