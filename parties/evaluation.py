"""An owner's half of sorting labelled rows into leaves, for a leaf × class table.

The coordinator sees each row's leaf and class. The rows are in a fresh secret order, so that is
the table and no more.
"""

from vertree.core.crypto import leaves
from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.model.parts import Fragment
from vertree.core.model.predictor import Router
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import TableShares, Tabulate


class Tabulation:
    def __init__(
        self,
        keys: Keys,
        name: str,
        fragment: Fragment,
        table: Table,
        classes: Ints | None,
        spread: float = 0.0,
    ) -> None:
        """`name` is unique in the job. Only the label owner has `classes`."""
        self._keys, self._name, self._classes, self._spread = keys, name, classes, spread
        self._router = Router(fragment, table)
        self._waiting = keys.group.randomness.draw("order", name).permutation(len(table))

    def shares(self, request: Tabulate) -> TableShares:
        most = min(len(self._waiting), leaves.rows_at_once(self._router.leaves))
        expect(0 < request.rows <= most, "more rows were asked for than are left, or fit")
        masks = leaves.Masks(self._keys, f"table of {self._name}, {len(self._waiting)} left")
        rows, self._waiting = self._waiting[: request.rows], self._waiting[request.rows :]
        return TableShares(
            shares=masks.for_table(self._router.misses(rows)).tobytes(),
            classes=None if self._classes is None else convert.write_numbers(self._classes[rows]),
            spread=self._spread,
        )
