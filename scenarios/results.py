"""What a run or a fit gives back."""

import json
import os
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.traffic import Traffic
from vertree.core.model.storage import PART_FILE, RESULT_FILE, Model
from vertree.core.render.kinds import kind_of
from vertree.core.render.nesting import with_shallow_tree
from vertree.core.render.summary import Json, summary
from vertree.core.render.verdict import verdict
from vertree.core.settings.training import Join
from vertree.core.system.files import write_private
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Result:
    """A trained model, with its figures and its cost.

    Each key in the output of `--json` is an attribute, and `frames` has its tables.
    """

    model: Model
    rows: Json
    cost: Json
    notes: tuple[str, ...]

    @cached_property
    def _summary(self) -> Json:
        described = summary(self.model)
        return {"verdict": verdict(described, self.model.pooled), **described}

    @property
    def tree(self) -> Any:
        """The tree as nested dictionaries, with its columns and classes named."""
        return self._entry("tree")

    @property
    def trees(self) -> Any:
        """A boosted model's trees in the form of `tree`, or the single tree in a list."""
        return kind_of(self.model).trees_in(self._summary)

    @property
    def metrics(self) -> Any:
        """The metrics by set of rows: `train`, and `test` or `cv` if the job had them."""
        return self._summary["metrics"]

    @property
    def frames(self) -> "dict[str, pd.DataFrame]":
        """The result's tables as DataFrames, by name. One that does not apply is empty.

        A *set* is `train`, `test` or `cv`. The tables have one row for each:

        - `metrics`: set and model, which is `joint` or `alone`;
        - `lift`: set and estimate, with its `value`, `low` and `high`;
        - `folds`: fold;
        - `classes`: set and class;
        - `confusion`: set, actual class and predicted class;
        - `bands`, `alone_bands`, `deciles` and `learning_curve`: set and point;
        - `importance`: column that has a share;
        - `owners`: owner;
        - `effects`: column, class and step, where a missing value's step has no `values`.
        """
        from vertree.scenarios.reports.effect_charts import effects_in
        from vertree.scenarios.reports.frames import frames_of

        return frames_of(self._summary, effects_in(self.model, self._summary))

    def plot(self) -> "Figure":
        """Return the report's plots as a matplotlib figure, under the verdict's first sentence."""
        from vertree.scenarios.reports import charts, tables
        from vertree.scenarios.reports.effect_charts import effect_charts
        from vertree.scenarios.reports.figure import figure_of

        described = self._summary
        answer = described["verdict"]["text"].splitlines()[0]
        bars = [*charts.class_aucs(described), *charts.importance(described)]
        title = f"{answer} {tables.importance_note(described)}"
        curves = [*charts.curves(described), *effect_charts(self.model, described)]
        return figure_of(title, curves, bars)

    def as_json(self) -> Json:
        """Return what `--json` prints and result.json holds."""
        described = with_shallow_tree(self._summary)
        return {"rows": self.rows, **described, "cost": self.cost, "notes": list(self.notes)}

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write what `--out` does, for `vertree.load` and the commands."""
        with new_run_folder(Path(folder), overwrite) as draft:
            self.written_into(draft)

    def written_into(self, folder: Path) -> Self:
        """Save the model's parts, the report and result.json in `folder`, and return self."""
        from vertree.scenarios.reports.html import REPORT_FILE
        from vertree.scenarios.reports.model_report import run_page

        self.model.save(folder)
        write_private(folder / REPORT_FILE, run_page(self.model, self.as_json()))
        write_private(folder / RESULT_FILE, json.dumps(self.as_json(), ensure_ascii=False))
        return self

    def __repr__(self) -> str:
        return kind_of(self.model).overview()

    def _repr_html_(self) -> str:
        from vertree.scenarios.reports.html import fragment
        from vertree.scenarios.reports.model_report import model_sections

        return fragment(model_sections(self.model, self.as_json()))

    def __getattr__(self, name: str) -> Any:
        # pickle and copy look for private names before there is a model to describe.
        if name.startswith("_"):
            raise AttributeError(name)
        return self._entry(name)

    def _entry(self, name: str) -> Any:
        if name in self._summary:
            return self._summary[name]
        if name == "tree":
            raise AttributeError("a boosted model has trees, not one tree")
        raise AttributeError(f"this result has no {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._summary})

    def __getstate__(self) -> Json:
        # The summary nests as deep as the tree, which pickle and copy cannot follow.
        return {field.name: getattr(self, field.name) for field in fields(self)}


def new_run_folder(out: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """Return a draft folder that takes the place of `out` when the block ends."""
    return new_folder(out, overwrite, RESULT_FILE, stale=[f"*/{PART_FILE}"])


def row_counts(model: Model, alignment: Alignment | None = None) -> Json:
    """Return how many rows the job had, trained on and held out.

    With an `alignment` it adds that one's `match_counts`.
    """
    assert model.coordinator is not None
    scores = model.coordinator.scores
    train = scores["train"].rows
    test = scores["test"].rows if "test" in scores else 0
    rows: Json = {"aligned": train + test, "train": train, "test": test}
    return rows | match_counts(alignment, model.coordinator.settings.join) if alignment else rows


def match_counts(alignment: Alignment, join: Join) -> Json:
    """Return each owner's rows, and how many of the label owner's each partner has.

    Under a left join, `matched` is the lowest number that a partner brought to the job.
    """
    counts: Json = {"owners": alignment.owners_rows, "partners": alignment.partners_have}
    return counts | {"matched": alignment.matched} if join == "left" else counts


def local_cost(
    start: float, cpu_start: float, fit_seconds: float, traffic: Traffic | None = None
) -> Json:
    """Return this process's cost since these readings of `perf_counter` and `process_time`."""
    seconds = {"total": time.perf_counter() - start, "fit": fit_seconds}
    return {
        "seconds": seconds,
        "cpu_seconds": time.process_time() - cpu_start,
        "bytes": traffic.bytes if traffic else 0,
        "rounds": traffic.rounds if traffic else 0,
        "trips": traffic.one_way_trips if traffic else 0,
    }
