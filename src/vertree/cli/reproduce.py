"""The command that works two papers' tables out again."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.flags import AsJson
from vertree.cli.hide import metric_rows
from vertree.cli.output import print_json, print_table, say, showing_progress
from vertree.core.system.files import write_private
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    from vertree.core.render.summary import Json

reproduce = typer.Typer(
    help="Work a paper's tables out again, beside its own figures.\n\n"
    "Example: vertree reproduce hiding --data SPECT.test"
)


@reproduce.command()
def unrealization(
    *,
    data: Annotated[Path, typer.Option(metavar="FILE", help="Pima's table.")],
    bins: Annotated[int, typer.Option(metavar="N", min=2, help="Per column.")] = 3,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the plots go.")] = Path(
        "unrealization-plots"
    ),
    as_json: AsJson = False,
) -> None:
    """The tables and plots of the paper on un-realization.

    Example: vertree reproduce unrealization --data diabetes.arff
    """
    from vertree.scenarios.studies import papers

    with showing_progress("reproducing"):
        found = papers.unrealization(data, bins)
    with new_folder(out, overwrite=True, marker="printed-times.svg") as folder:
        for name, svg in papers.unrealization_plots(found).items():
            write_private(folder / f"{name}.svg", svg)
    say(f"the plots are in {out}")
    show = print_json if as_json else _print_unrealization
    show(found)


@reproduce.command()
def hiding(
    *,
    data: Annotated[Path, typer.Option(metavar="FILE", help="SPECT's test table.")],
    as_json: AsJson = False,
) -> None:
    """The tables of the paper on hiding a rule.

    Example: vertree reproduce hiding --data SPECT.test
    """
    from vertree.scenarios.studies import papers

    with showing_progress("reproducing"):
        found = papers.hiding(data)
    if as_json:
        print_json(found)
        return
    print(f"Hid {found['rule']} by changing {found['cells_changed']} cells.\n")
    print_table(metric_rows(found["metrics"], found["printed"]))
    print("In brackets: the paper's figures. Its 29.296% is a misprint for 23.296%.")


def _print_unrealization(found: "Json") -> None:
    steps = found["worked_example"]
    rows = [["worked example, after row", *(str(row + 1) for row in range(len(steps["ua"])))]]
    for name, key, title in (
        ("ua", "dp", "Dp"),
        ("mua", "dp", "Dp"),
        ("mua", "dropped", "dropped"),
        ("mua", "du", "Du"),
    ):
        rows.append([f"{title}, {name.upper()}", *(str(step[key]) for step in steps[name])])
    print_table(rows)
    methods = list(found["samples"][0]["milliseconds"])
    rows = [["", "Du", "Dp, UA", "Dp, MUA", "dropped", *methods, "trees", "Gini"]]
    for sample in found["samples"]:
        ua = sample["ua"]
        mua = sample["mua"]
        sizes = (f"{size:,}" for size in (ua["du"], ua["dp"], mua["dp"], mua["dropped"]))
        measured = sample["milliseconds"]
        printed = sample["printed_milliseconds"]
        times = (f"{measured[method]:.1f} ({printed[method]:.2f})" for method in methods)
        verdicts = ("agree" if sample[key] else "DIFFER" for key in ("same_trees", "same_gini"))
        rows.append([f"T{sample['rows']}", *sizes, *times, *verdicts])
    print_table(rows)
    print("Milliseconds to grow the full tree, best of five. In brackets: the paper's figures.")
