"""Where cells run: in this process, or on a Dask cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from vertree.core.errors import InputError, VertreeError
from vertree.scenarios.experiments.cells import Cell, CellResult
from vertree.scenarios.experiments.execution import run_cell
from vertree.scenarios.experiments.provenance import Uses, code_digest, code_digests

Outcomes = Iterator[tuple[Cell, str]]
"""Each cell as it finishes, with the JSON of its `CellResult`."""


class ThisProcess:
    """Runs cells one at a time, so that timings are clean."""

    def digests(self, all_uses: list[Uses]) -> dict[Uses, list[str]]:
        """For each kind of cell, the digest of the code that would make it."""
        return {uses: [code_digest(uses)] for uses in all_uses}

    def run(self, cells: Sequence[Cell], tables: Mapping[str, bytes]) -> Outcomes:
        """Yield each cell with its result in turn. `tables` holds Arrow bytes by table name."""
        for cell in cells:
            yield cell, run_cell(cell.model_dump_json(), tables[cell.table])


@dataclass(frozen=True)
class Cluster:
    """Runs cells on the workers of a `distributed.Client`."""

    client: Any

    def digests(self, all_uses: list[Uses]) -> dict[Uses, list[str]]:
        """For each kind of cell, the digest of each worker's code."""
        try:
            answers = list(self.client.run(code_digests, all_uses, on_error="return").values())
            if (
                not answers
            ):  # A submitted call waits for a worker, so an adaptive cluster starts one.
                answers = [self.client.submit(code_digests, all_uses, pure=False).result()]
        except Exception as error:
            answers = [error]
        for answer in answers:
            if isinstance(answer, Exception):
                raise VertreeError(f"a worker cannot run this plan: {answer}")
        return {
            uses: sorted({answer[place] for answer in answers})
            for place, uses in enumerate(all_uses)
        }

    def run(self, cells: Sequence[Cell], tables: Mapping[str, bytes]) -> Outcomes:
        """Yield each cell with its result as it finishes. `tables` holds Arrow bytes by name."""
        from dask import config
        from distributed import as_completed

        client = self.client
        # Scattered data dies with its worker. A table in a task stays with the scheduler, which
        # can send it again. Dask warns of a large task, but this one is large on purpose.
        with config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            sent = {name: client.submit(bytes, data, pure=False) for name, data in tables.items()}
        futures = {
            client.submit(run_cell, cell.model_dump_json(), sent[cell.table], pure=False): cell
            for cell in cells
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                lost = CellResult(error=f"the cluster lost this cell: {error!r}")
                outcome = lost.model_dump_json()
            yield futures[future], outcome


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[ThisProcess | Cluster]:
    """The cluster whose scheduler has this address, or without one this process."""
    if not scheduler:
        yield ThisProcess()
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install vertree with its dask extra") from None
    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise VertreeError(f"no Dask scheduler answers at {scheduler}") from None
    with client:
        yield Cluster(client)
