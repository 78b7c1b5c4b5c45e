"""Whole records from a coordinator's tables, each of which shows one column of one node.

A *group* is a node, or what is left of one when its children's tables are subtracted. A row stands
out in all of a group's tables if it is alone in its class, or if its own sums can be told from the
others'. It is then *peeled*: taken out of every table that holds it, so that others stand out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import sub

import numpy as np

from vertree.core.tree.gradients import score_changes
from vertree.core.tree.objectives import Gradients, Target
from vertree.scenarios.audit.evidence import Cells, Path, SeenNode, SeenTree, Sums, bins_in

Record = tuple[int, ...]
"""A row's bin in every column."""
RowCount = Callable[[Sums], int]

_UNKNOWN = 3
"""Stands for a cell's number of rows where its sums show only that there are several."""
_ROUNDING = 6
"""How far the dither can put one row's h from the value that its g implies."""


@dataclass(eq=False)
class _Cell:
    bins: tuple[int, ...]
    sums: Sums


class _Group:
    def __init__(self, columns: Sequence[Cells]) -> None:
        self.columns = [[_Cell(*cell) for cell in own.items()] for own in columns]
        self._cell_of = [{at: cell for cell in own for at in cell.bins} for own in self.columns]
        self.has_changed = True

    def cells_of(self, record: Record) -> list[_Cell | None]:
        return [*map(dict.get, self._cell_of, record)]

    def occupied(self) -> list[list[_Cell]]:
        return [[cell for cell in own if any(cell.sums)] for own in self.columns]


class _Tree:
    """The groups of one tree, from which records are peeled."""

    def __init__(self, seen: SeenTree, certainty: int) -> None:
        self.seen, self._certainty, target = seen, certainty, seen.schema.target
        has_classes = isinstance(target, Target) and target.classes and not target.row_weight
        self.counts_classes = seen.by_level or bool(has_classes)
        self._groups: dict[Path, list[_Group]] = defaultdict(list)
        self._branch_of: dict[Path, tuple[int, list[int]]] = {}
        tables: dict[Path, list[Cells]] = {(): seen.nodes[()].columns}
        for path, node in seen.nodes.items():
            self._groups[path].append(_Group(tables[path]))
            if node.split:
                route = node.split.route
                every_bin = np.arange(seen.schema.columns[route.column].bins)
                self._branch_of[path] = route.column, route.branch_of(every_bin).tolist()
                self._add_children(path, node, tables)

    def _add_children(self, path: Path, node: SeenNode, tables: dict[Path, list[Cells]]) -> None:
        seen, split, rest = self.seen, node.split, node.columns
        assert split is not None
        column, closed = split.route.column, []
        occupied = [{at for bins in own for at in bins} for own in tables[path]]
        for branch, sums in enumerate(node.branch_sums):
            child, possible = (*path, branch), occupied.copy()
            possible[column] = occupied[column] & {
                *bins_in(split, seen.schema.columns[column], branch)
            }
            if child in seen.nodes:
                tables[child] = [*map(_within, seen.nodes[child].columns, possible)]
                rest = [*map(_without, rest, seen.nodes[child].columns)]
                continue
            closed.append(child)
            if not seen.by_level:
                self._groups[child].append(_Group([{tuple(bins): sums} for bins in possible]))
        if seen.has_histograms and 0 < len(closed) < len(node.branch_sums):
            remainder = _Group(rest)
            for child in closed:
                self._groups[child].append(remainder)

    def path_of(self, record: Record) -> Path:
        """To its leaf."""
        path: Path = ()
        while path in self._branch_of:
            column, branches = self._branch_of[path]
            path = (*path, branches[record[column]])
        return path

    def rows(self, sums: Sums) -> int:
        """The number of rows in a cell, as far as its sums show it."""
        if self.counts_classes:
            return sum(sums)
        if not self._certainty or not any(sums):
            return sums[-1]
        gradient, curvature = abs(sums[0]), sums[1]
        implied = 4 * gradient * (self._certainty - gradient) / self._certainty
        return 1 if abs(curvature - implied) <= _ROUNDING else _UNKNOWN

    def standing_out(self) -> Iterator[tuple[Record, Sums]]:
        """Rows and their statistics, from the groups that have changed. Deep groups come first."""
        for groups in reversed(self._groups.values()):
            for group in groups:
                if group.has_changed:
                    group.has_changed, columns = False, group.occupied()
                    if all(columns):
                        yield from (
                            _by_class(columns)
                            if self.counts_classes
                            else _by_sums(columns, self.rows)
                        )

    def peel(self, record: Record, statistics: Sums) -> bool:
        """Take a row out of its groups. False, with nothing changed, if they cannot hold it."""
        path = self.path_of(record)
        groups = [own for end in range(len(path) + 1) for own in self._groups.get(path[:end], ())]
        left = []
        for group in reversed(groups):
            for cell in group.cells_of(record):
                if cell is None or not any(cell.sums):
                    return False
                rest = tuple(map(sub, cell.sums, statistics))
                if min(rest) < 0 if self.counts_classes else rest[-1] <= 0 and any(rest):
                    return False
                left.append((cell, rest))
        for cell, rest in left:
            cell.sums = rest
        for group in groups:
            group.has_changed = True
        return True


def linked_records(seen: Sequence[SeenTree], certainty: int = 0, rate: float = 0) -> set[Record]:
    """The records that these trees' tables seem to give away. Some may be wrong.

    `certainty` is Q if the trees boost classes without weights. `rate` is the learning rate if they
    are the rounds of one boosted regression without weights. Otherwise both are 0.
    """
    trees, found = [_Tree(own, certainty) for own in seen], set[Record]()
    changes = [_score_changes(own, rate) for own in seen] if rate else []
    has_peeled = True
    while has_peeled:
        has_peeled = False
        for number, tree in enumerate(trees):
            for record, statistics in tree.standing_out():
                if not tree.peel(record, statistics):
                    continue
                found.add(record)
                has_peeled = True
                everywhere = [statistics] * len(trees)
                if changes:
                    everywhere = _gradients(record, statistics, number, trees, changes)
                elif isinstance(tree.seen.schema.target, Gradients):
                    continue  # Its statistics in other trees depend on the label owner's dither.
                for other, own in zip(trees, everywhere, strict=True):
                    if other is not tree:
                        other.peel(record, own)
    return found


def _by_class(columns: list[list[_Cell]]) -> Iterator[tuple[Record, Sums]]:
    """The rows of any class that is spread over several cells in at most one column."""
    width = len(columns[0][0].sums)
    for number in range(width):
        holding = [[cell for cell in own if cell.sums[number]] for own in columns]
        spread = [own for own in holding if len(own) > 1]
        if len(spread) > 1 or not all(holding):
            continue
        statistics = tuple(int(at == number) for at in range(width))
        for varying in spread[0] if spread else holding[0]:
            cells = [own[0] if len(own) == 1 else varying for own in holding]
            if all(len(cell.bins) == 1 for cell in cells):
                record = tuple(cell.bins[0] for cell in cells)
                yield from [(record, statistics)] * varying.sums[number]


def _by_sums(columns: list[list[_Cell]], rows: RowCount) -> Iterator[tuple[Record, Sums]]:
    """The rows that have a cell to themselves in one column, and fit just one in each other."""
    alone, shared, known = [], [], Counter[Sums]()
    for own in columns:
        alone.append({cell.sums: cell for cell in own if rows(cell.sums) == 1})
        shared.append([cell for cell in own if rows(cell.sums) > 1])
        known |= Counter(cell.sums for cell in own if rows(cell.sums) == 1)
    for sums in [sums for sums, twins in known.items() if twins == 1]:
        record = []
        for singles, others in zip(alone, shared, strict=True):
            fitting = [singles[sums]] if sums in singles else []
            fitting = fitting or [own for own in others if tuple(map(sub, own.sums, sums)) in known]
            fitting = fitting or others
            if len(fitting) != 1 or len(fitting[0].bins) != 1:
                break
            record.append(fitting[0].bins[0])
        else:
            yield tuple(record), sums


def _score_changes(tree: SeenTree, rate: float) -> dict[Path, int]:
    """The value that each node of a boosted regression's tree has as a leaf."""
    objective, sums = tree.schema.target, dict[Path, Sums]({(): tree.schema.totals})
    assert isinstance(objective, Gradients)
    for path, node in tree.nodes.items():
        sums |= {(*path, branch): own for branch, own in enumerate(node.branch_sums)}
    values = score_changes(np.array([*sums.values()]).T, objective, rate, of_number=True)
    return dict(zip(sums, values, strict=True))


def _gradients(
    record: Record, known: Sums, tree: int, trees: list[_Tree], changes: list[dict[Path, int]]
) -> list[Sums]:
    """A row's (g, h) in every round, from those `known` in one. Its bins give all its scores."""
    steps = (own[other.path_of(record)] for other, own in zip(trees, changes, strict=True))
    predictions = (np.cumsum([0, *steps])[:-1] + 128) >> 8
    return [(gradient, 1) for gradient in (predictions - predictions[tree] + known[0]).tolist()]


def _within(cells: Cells, possible: set[int]) -> Cells:
    return {tuple(at for at in bins if at in possible): sums for bins, sums in cells.items()}


def _without(cells: Cells, part: Cells) -> Cells:
    return {
        bins: tuple(map(sub, sums, part[bins])) if bins in part else sums
        for bins, sums in cells.items()
    }
