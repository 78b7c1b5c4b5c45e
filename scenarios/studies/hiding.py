"""Hiding rules in one file or in a scenario's files, and reporting what that changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vertree.core.errors import InputError, VertreeError, quoted, suggestion
from vertree.core.hiding import search
from vertree.core.hiding.rules import Rule, Verdict
from vertree.core.hiding.trees import RecipientTree, both_learners
from vertree.core.render.summary import Json, summary
from vertree.core.render.text import as_text
from vertree.core.settings.training import TreeSettings
from vertree.core.system.files import write_private
from vertree.core.system.progress import Progress, quiet
from vertree.core.tables.rewrite import rewritten
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Table
from vertree.scenarios.data.join import Pool, pool
from vertree.scenarios.scenario import OwnerFile


@dataclass(frozen=True)
class Subject:
    """Some files, and the tree that a recipient would grow from them."""

    files: dict[str, OwnerFile]
    pool: Pool
    settings: TreeSettings
    tree: RecipientTree

    @classmethod
    def of(cls, files: dict[str, OwnerFile], settings: TreeSettings) -> "Subject":
        """Pool the files and grow their tree without binning. The label must be classes."""
        if settings.is_boosting:
            raise InputError("hiding needs the rules of a single tree, so it takes no boosting")
        if any(file.weight is not None or file.hold_out for file in files.values()):
            raise InputError(
                "a recipient may train on every row alike, so hiding takes no weight or hold_out; "
                "list such a column under ignore"
            )
        pooled = pool(files)
        exact = settings.changed(max_bins=0)
        tree = RecipientTree.on(pooled.table, exact)
        if tree.model.whole()[1].classes is None:
            raise InputError("hiding needs classes; pass --task classification if they are")
        return cls(files, pooled, exact, tree)

    def hide(
        self,
        rules: Sequence[str],
        keep: Sequence[str] = (),
        max_cells: int | None = None,
        progress: Progress = quiet,
    ) -> Verdict:
        """Search for at most `max_cells` edits that hide the rules, outside the `keep` columns."""
        found = [Rule.named(text, self.tree) for text in rules]
        kept = {name for text in keep for name in self._columns_called(text)}
        limit = max_cells or search.default_cell_limit(self.tree)
        return search.hide(self.tree, self.settings, found, kept, limit, progress)

    def write(self, verdict: Verdict, paths: dict[str, Path]) -> None:
        """Write each owner's edited file, and check that it reads back as the edited table."""
        for owner, path in paths.items():
            rows = self.pool.file_rows[owner].tolist()
            file = self.files[owner]
            file_edits = {
                (rows[row], self.pool.homes[name][1]): rows[donor]
                for (row, name), donor in verdict.edits.items()
                if self.pool.homes[name][0] == owner
            }
            write_private(path, rewritten(file.data, file.reading, file_edits))
        written = {
            name: file.model_copy(update={"data": paths[name]}) for name, file in self.files.items()
        }
        if _cells(pool(written).table) != _cells(verdict.tree.table):
            raise VertreeError("the edited file does not read back as intended, so it was not kept")

    def report(self, verdict: Verdict) -> Json:
        """The JSON of `vertree hide`: the changed cells, and the trees before and after."""
        before = self.tree
        after = verdict.tree
        old = {column.name: column.texts() for column in before.table.columns}
        new = {column.name: column.texts() for column in after.table.columns}
        cells = [
            {
                "id": before.table.ids[row],
                "column": name,
                "old": old[name][row],
                "new": new[name][row],
            }
            for row, name in sorted(verdict.edits)
        ]
        return {
            "rules": [rule.text for rule in verdict.goal.rules],
            "cells": cells,
            "local": verdict.is_local,
            "parents_are_leaves": verdict.parents_are_leaves,
            "other_nodes": len(verdict.goal.other_nodes),
            "lost_nodes": [before.nodes[way].rule() for way in verdict.lost],
            "new_nodes": [
                node.rule() for way, node in after.nodes.items() if way not in before.nodes
            ],
            "trees": {"before": as_text(before.root), "after": as_text(after.root)},
            "metrics": {
                "before": paper_metrics(before.table, self.settings),
                "after": paper_metrics(after.table, self.settings),
            },
        }

    def _columns_called(self, text: str) -> list[str]:
        homes = self.pool.homes
        key = category_key(text)
        names = [
            name
            for name, (_, name_in_file) in homes.items()
            if key in map(category_key, (name, name_in_file))
        ]
        if not names:
            raise InputError(
                f"--keep: there is no column {quoted(text)}; {suggestion(text, homes)}"
            )
        return names


def paper_metrics(table: Table, settings: TreeSettings) -> Json:
    """Return the training metrics of C4.5 and CART on `table`, by learner's name."""
    return {
        name: summary(RecipientTree.on(table, learner_settings).model)["metrics"]["train"]
        for name, learner_settings in both_learners(settings).items()
    }


def _cells(table: Table) -> list[list[str]]:
    return [[*map(category_key, column.texts())] for column in table.columns]
