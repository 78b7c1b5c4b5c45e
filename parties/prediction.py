"""An owner's steps in using a saved model. Only the label owner learns any row's result."""

import numpy as np

from vertree.core.crypto import leaves
from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Answers, known_classes, leaf_values
from vertree.core.model.predictor import Router
from vertree.core.protocols.terms import PredictionTask, Terms
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.metrics import regression_metrics
from vertree.parties import steps
from vertree.parties.evaluation import Tabulation
from vertree.parties.site import DataSource, Desk
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import AnswerShares, Deliver, Predict, Tabulate

_MOST_DIGITS = 4


class ScoringTask:
    def __init__(
        self,
        desk: Desk,
        terms: Terms,
        keys: Keys,
        dataset: DataSource,
        part: OwnerPart,
        table: Table,
        common: Ints,
    ) -> None:
        """`table` is in the file's order, and `common` lists its rows in the job's."""
        assert isinstance(terms.task, PredictionTask)
        self._desk, self._terms, self._keys, self._label = desk, terms, keys, part.label
        self._table, self._common = table, common
        self._router = Router(part.fragment, table)
        self._answers = None
        if part.label:
            self._answers = Answers.to(terms.task.question, part.label, dataset.positive)
        self._pads: list[Ints] = []
        self._rows_done = 0
        self.order = steps.EVALUATING if terms.task.evaluate else steps.PREDICTING
        if terms.task.evaluate:
            rows, classes = table.take(common), None
            if part.label and part.label.classes and rows.label:
                classes = known_classes(part.label, rows.label, table.origin)
            self._tabulation = Tabulation(keys, "evaluation", part.fragment, rows, classes)

    def handlers(self) -> steps.Handlers:
        return {
            Predict: self._predict,
            Deliver: self._deliver,
            Tabulate: lambda request: self._tabulation.shares(request),
        }

    def _predict(self, request: Predict) -> AnswerShares:
        most = min(len(self._common) - self._rows_done, leaves.rows_at_once(self._router.leaves))
        expect(0 < request.rows <= most, "more rows were asked for than are left, or fit")
        answers = self._answers.of_leaf if self._answers else np.zeros(1, int)
        fewest = leaves.digits_for(int(answers.max()) + 1)
        expect(fewest <= request.digits <= _MOST_DIGITS, "the answers do not fit their digits")
        masks = leaves.Masks(self._keys, f"predictions from row {self._rows_done}")
        rows = self._common[self._rows_done :][: request.rows]
        self._rows_done += len(rows)
        shares, pads = masks.for_prediction(self._router.misses(rows), answers, request.digits)
        self._pads.append(pads)
        return AnswerShares(shares=shares.tobytes())

    def _deliver(self, request: Deliver) -> Done:
        label, answers, table = self._label, self._answers, self._table
        expect(label and self._rows_done == len(self._common), "answers came before their time")
        assert label and answers
        pads = np.concatenate(self._pads or [np.zeros((0, 0), int)], axis=1)
        found = leaves.unpadded(convert.read_bytes(request.padded_answers, *pads.shape), pads)
        expect((found < len(answers.texts)).all(), "the owners' parts are not of one tree")
        if table.label:
            errors = regression_metrics(table.label.values[self._common], leaf_values(label)[found])
            self._desk.deliver(self._terms, errors)
        else:
            self._desk.deliver(self._terms, answers.for_rows(table, self._common, found))
        return Done()
