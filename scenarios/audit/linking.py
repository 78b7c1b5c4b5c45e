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

from vertree.core.tree.grades import Grades
from vertree.core.tree.losses import SquaredLoss
from vertree.core.tree.objectives import Gradients, Target
from vertree.scenarios.audit.evidence import Cells, Path, SeenNode, SeenTree, Sums, bins_in

Record = tuple[int, ...]
"""A row's bin in every column."""
RowCount = Callable[[Sums], int]


@dataclass(eq=False)
class _Cell:
    bins: tuple[int, ...]
    sums: Sums


class _Group:
    """The cells of every column for one group of rows, less the rows that have been peeled."""

    def __init__(self, columns: Sequence[Cells]) -> None:
        self.columns = [[_Cell(*cell) for cell in column.items()] for column in columns]
        self._cell_of = [
            {bin_number: cell for cell in column for bin_number in cell.bins}
            for column in self.columns
        ]
        self.has_changed = True

    def cells_of(self, record: Record) -> list[_Cell | None]:
        return [*map(dict.get, self._cell_of, record)]

    def occupied(self) -> list[list[_Cell]]:
        return [[cell for cell in column if any(cell.sums)] for column in self.columns]


class _Tree:
    """The groups of one tree, from which records are peeled."""

    def __init__(self, seen: SeenTree) -> None:
        self.seen = seen
        target = seen.schema.target
        has_classes = isinstance(target, Target) and target.classes and not target.row_weight
        self.counts_classes = seen.by_target_bin or bool(has_classes)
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
        seen = self.seen
        split = node.split
        rest = node.columns
        assert split is not None
        column = split.route.column
        closed = []
        occupied = [{bin_number for bins in cells for bin_number in bins} for cells in tables[path]]
        for branch, sums in enumerate(node.branch_sums):
            child = (*path, branch)
            possible = occupied.copy()
            possible[column] = occupied[column] & {
                *bins_in(split, seen.schema.columns[column], branch)
            }
            if child in seen.nodes:
                tables[child] = [*map(_within, seen.nodes[child].columns, possible)]
                rest = [*map(_without, rest, seen.nodes[child].columns)]
                continue
            closed.append(child)
            if not seen.by_target_bin:
                self._groups[child].append(_Group([{tuple(bins): sums} for bins in possible]))
        if seen.has_histograms and 0 < len(closed) < len(node.branch_sums):
            remainder = _Group(rest)
            for child in closed:
                self._groups[child].append(remainder)

    def path_of(self, record: Record) -> Path:
        """Return the branches that lead a record from the root to its leaf."""
        path: Path = ()
        while path in self._branch_of:
            column, branches = self._branch_of[path]
            path = (*path, branches[record[column]])
        return path

    def rows(self, sums: Sums) -> int:
        """Return the number of rows in a cell."""
        return sum(sums) if self.counts_classes else sums[-1]

    def standing_out(self) -> Iterator[tuple[Record, Sums]]:
        """Yield the record and statistics of each row that stands out in a changed group.

        Deep groups come first.
        """
        for groups in reversed(self._groups.values()):
            for group in groups:
                if group.has_changed:
                    group.has_changed = False
                    columns = group.occupied()
                    if all(columns):
                        yield from (
                            _by_class(columns)
                            if self.counts_classes
                            else _by_sums(columns, self.rows)
                        )

    def peel(self, record: Record, statistics: Sums) -> bool:
        """Take a row out of its groups. If they cannot hold it, change nothing and return False."""
        path = self.path_of(record)
        groups = [
            group for end in range(len(path) + 1) for group in self._groups.get(path[:end], ())
        ]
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


def linked_records(seen: Sequence[SeenTree], rate: float = 0) -> set[Record]:
    """The records that these trees' tables seem to give away. Some may be wrong.

    `rate` is the learning rate if they
    are the rounds of one boosted regression without weights. Otherwise it is 0.
    """
    trees = [_Tree(seen_tree) for seen_tree in seen]
    found: set[Record] = set()
    changes = [_score_changes(seen_tree, rate) for seen_tree in seen] if rate else []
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
                for other, other_statistics in zip(trees, everywhere, strict=True):
                    if other is not tree:
                        other.peel(record, other_statistics)
    return found


def _by_class(columns: list[list[_Cell]]) -> Iterator[tuple[Record, Sums]]:
    """The rows of any class that is spread over several cells in at most one column."""
    width = len(columns[0][0].sums)
    for number in range(width):
        holding = [[cell for cell in column if cell.sums[number]] for column in columns]
        spread = [column for column in holding if len(column) > 1]
        if len(spread) > 1 or not all(holding):
            continue
        statistics = tuple(int(place == number) for place in range(width))
        for varying in spread[0] if spread else holding[0]:
            cells = [column[0] if len(column) == 1 else varying for column in holding]
            if all(len(cell.bins) == 1 for cell in cells):
                record = tuple(cell.bins[0] for cell in cells)
                yield from [(record, statistics)] * varying.sums[number]


def _by_sums(columns: list[list[_Cell]], rows: RowCount) -> Iterator[tuple[Record, Sums]]:
    """The rows that have a cell to themselves in one column, and fit just one in each other."""
    alone = []
    crowded = []
    known = Counter[Sums]()
    for column in columns:
        alone.append({cell.sums: cell for cell in column if rows(cell.sums) == 1})
        crowded.append([cell for cell in column if rows(cell.sums) > 1])
        known |= Counter(cell.sums for cell in column if rows(cell.sums) == 1)
    for sums in [sums for sums, twins in known.items() if twins == 1]:
        record = []
        for singles, others in zip(alone, crowded, strict=True):
            fitting = [singles[sums]] if sums in singles else []
            fitting = fitting or [
                cell for cell in others if tuple(map(sub, cell.sums, sums)) in known
            ]
            fitting = fitting or others
            if len(fitting) != 1 or len(fitting[0].bins) != 1:
                break
            record.append(fitting[0].bins[0])
        else:
            yield tuple(record), sums


def _score_changes(tree: SeenTree, rate: float) -> dict[Path, int]:
    """The value that each node of a boosted regression's tree has as a leaf."""
    objective = tree.schema.target
    sums = dict[Path, Sums]({(): tree.schema.totals})
    assert isinstance(objective, Gradients)
    for path, node in tree.nodes.items():
        sums |= {(*path, branch): totals for branch, totals in enumerate(node.branch_sums)}
    values = Grades(SquaredLoss(), rate).of(np.array([*sums.values()]).T, objective.l2).tolist()
    return dict(zip(sums, values, strict=True))


def _gradients(
    record: Record, known: Sums, tree: int, trees: list[_Tree], changes: list[dict[Path, int]]
) -> list[Sums]:
    """Return a row's (g, h) in every round, given those `known` in round number `tree`.

    The record's bins give its leaf in every tree, and so all its scores.
    """
    steps = (
        change_by_path[other.path_of(record)]
        for other, change_by_path in zip(trees, changes, strict=True)
    )
    predictions = (np.cumsum([0, *steps])[:-1] + 128) >> 8
    return [(gradient, 1) for gradient in (predictions - predictions[tree] + known[0]).tolist()]


def _within(cells: Cells, possible: set[int]) -> Cells:
    return {
        tuple(bin_number for bin_number in bins if bin_number in possible): sums
        for bins, sums in cells.items()
    }


def _without(cells: Cells, part: Cells) -> Cells:
    return {
        bins: tuple(map(sub, sums, part[bins])) if bins in part else sums
        for bins, sums in cells.items()
    }
