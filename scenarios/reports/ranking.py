"""A profile's columns in words and tables. Those that chance could explain stand apart."""

from collections.abc import Sequence

import numpy as np

from vertree.core.model.findings import ColumnFigures, Profiled
from vertree.core.model.strengths import FEWEST_IN_A_CLASS
from vertree.scenarios.reports.html import Section


def ranking_sections(profiled: Profiled) -> list[Section]:
    """Return a section on the columns that are beyond chance, and one on any others."""
    telling = [column for column in profiled.columns if column.is_beyond_chance]
    others = [column for column in profiled.columns if not column.is_beyond_chance]
    headline = "No column says more about the label than noise could."
    if telling:
        headline = f"The strongest column is {telling[0].owner}'s {_name(telling[0])}."
    text = "\n".join([headline, *_explanations(profiled)])
    tables = [_table(profiled, telling)] if telling else []
    sections = [Section("Which columns matter", text, tables, text_columns=2)]
    if others:
        caution = (
            "Noise could gain as much as these do. Its figures grow with the bins and shrink with "
            "the rows, so a lower max_bins may tell a weak column from it."
        )
        table = _table(profiled, others)
        sections.append(Section("No more than chance", caution, [table], text_columns=2))
    return sections


def _explanations(profiled: Profiled) -> list[str]:
    rows = f"{profiled.rows:,} {'training ' if profiled.holds_out else ''}rows"
    if profiled.most_listed is None:
        sentences = [f"Each column is judged by itself, on {rows}."]
    else:
        sentences = [
            f"{profiled.label_owner}'s columns are judged on all its {rows}, matched or not.",
            f"Of the partners' columns, at most {profiled.most_listed} are listed, and fewer on "
            "few rows. Each has a step that it reaches. None is listed that is weak, that chance "
            "or a few people could explain, or whose owner has fewer than "
            f"{FEWEST_IN_A_CLASS} rows of some class.",
        ]
    if profiled.classes != 2:
        sentences.append(f"The label has {profiled.classes} classes; information value needs two.")
    if profiled.join == "left":
        sentences.append(
            "Under a left join, part of a partner's figures can come from being matched at all."
        )
    if profiled.thinly_matched:
        sentences.append(
            f"Some class has fewer than {FEWEST_IN_A_CLASS} rows at "
            f"{', '.join(profiled.thinly_matched)}, so a deployed label owner is told nothing of "
            "the columns there."
        )
    return sentences


def _table(profiled: Profiled, columns: Sequence[ColumnFigures]) -> list[list[str]]:
    headings = {"information_gain": "gain in bits", "gain_by_chance": "noise can gain"}
    if profiled.classes == 2:
        headings = {"information_value": "information value"} | headings
    lines = [
        [column.owner, _name(column), *(_figure(column, field) for field in headings)]
        for column in columns
    ]
    return [["owner", "column", *headings.values()], *lines]


def _name(column: ColumnFigures) -> str:
    if isinstance(column.column, int):
        return f"column {column.number}"
    # Several of a partner's columns may have one published name.
    return f"{column.column} (column {column.number})" if column.is_lower_bound else column.column


def _figure(column: ColumnFigures, field: str) -> str:
    figure = getattr(column, field)
    if figure is None:
        return "-"
    if column.is_lower_bound:
        return f"at least {figure:g}"
    decimals = min(1 - int(np.floor(np.log10(figure))), 6) if figure else 0
    return f"{figure:.{decimals}f}"
