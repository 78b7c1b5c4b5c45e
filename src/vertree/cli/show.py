"""The command that prints a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vertree.cli.flags import AsJson
from vertree.cli.output import print_json, say
from vertree.core.errors import InputError

if TYPE_CHECKING:
    from vertree.core.model.storage import Model


def show(
    run_dirs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN_DIR...", help="A run's folder, or the folders of some parts."),
    ],
    form: Annotated[
        Literal["text", "rules", "dot", "svg", "json", "html"],
        typer.Option("--format", help="How. html is the whole report."),
    ] = "text",
    tree: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="One of a boosted model's trees, from 1.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a saved tree or sum up a boosted model, as far as the parts at hand can name it.

    Example: vertree show model --format svg > tree.svg
    """
    from vertree.core.model.storage import load_model
    from vertree.core.render.nesting import with_shallow_tree
    from vertree.core.render.summary import summary

    model = load_model(*run_dirs)
    # A label owner's part of a sealed model has no tree, but it has the verdict.
    if not model.shapes and (model.label is None or tree or form in ("rules", "dot", "svg")):
        part = next(iter(model.owners.values()))
        raise InputError(
            f"{part.owner}'s part holds its bins and no tree, since under {part.protocol} an "
            "owner does not learn its splits; add the coordinator's part"
        )
    if tree and tree > len(model.shapes):
        raise InputError(f"there is no tree {tree}; the model has {len(model.shapes):,}")
    index = tree - 1 if tree else None
    if as_json or form == "json":
        print_json(with_shallow_tree(summary(model, index)))
    elif form == "html":
        from vertree.scenarios.reports.model_report import stored_page

        if tree:
            raise InputError("the report draws the first tree; for another, use --format svg")
        print(stored_page(model))
    elif form == "text" and index is None:
        _print_overview(model)
    else:
        _print_tree(model, index, form)


def _print_overview(model: "Model") -> None:
    """Print the verdict, if any rows were held out, and then the whole model as text."""
    from vertree.core.render.kinds import SEALED, kind_of
    from vertree.core.render.summary import summary
    from vertree.core.render.verdict import assessed_sets, verdict, withheld_note

    described = summary(model)
    if assessed_sets(described):
        print(f"{verdict(described, model.pooled)['text']}\n")
    if note := withheld_note(described):
        print(f"{note}\n")
    if not model.shapes:
        print(SEALED)
        return
    kind = kind_of(model)
    print(kind.overview())
    if kind.how_to_draw:
        print(kind.how_to_draw)


def _print_tree(model: "Model", index: int | None, form: str) -> None:
    """Print the tree with this index, or else the first, after its caption if it has one."""
    from vertree.core.render import pictures, text
    from vertree.core.render.kinds import kind_of

    kind = kind_of(model)
    if caption := kind.caption(index or 0):
        if form == "text":
            print(caption)
        else:  # The other forms are read by programs, so their caption goes to standard error.
            say(f"{caption} {kind.how_to_draw}" if index is None else caption)
    forms = {
        "text": text.as_text,
        "rules": text.as_rules,
        "dot": pictures.as_dot,
        "svg": pictures.as_svg,
    }
    print(forms[form](kind.tree(index or 0)))
