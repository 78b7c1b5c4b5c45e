"""The command that writes a model for other tools."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vertree.cli.flags import Overwrite
from vertree.cli.output import say
from vertree.core.errors import InputError


def export(
    run_dirs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN_DIR...", help="A run's folder, or the folders of all parts."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: NAME.json.")],
    form: Annotated[
        Literal["xgboost"], typer.Option("--format", help="xgboost is its JSON, for 3.1 or later.")
    ] = "xgboost",
    overwrite: Overwrite = False,
) -> None:
    """Write a boosted model for XGBoost, and so for SHAP. It shows every owner's splits.

    Example: vertree export model --format xgboost --out xgboost.json
    """
    from vertree.core.model.storage import load_model
    from vertree.core.render.xgboost_json import as_xgboost
    from vertree.core.system.files import refuse_existing_file, write_private

    exported = as_xgboost(load_model(*run_dirs))
    if out.suffix == ".ubj":
        raise InputError(f"XGBoost would read {out} as binary; end its name in .json")
    refuse_existing_file(out, overwrite)
    write_private(out, exported.text)
    for note in exported.notes:
        say(f"note: {note}")
    print(f"Wrote {out}. In Python, vertree.load(RUN_DIR).features(DATA) gives its input.")
