"""The matrix's blocks of rows on a party's Dask workers, which also make the products.

Only a party that uses a cluster imports this module, and with it Dask. Any error's text may reach
a peer, so none holds an address or quotes Dask.
"""

import asyncio
import logging
import math
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import Client, Future, Security

from vertree.core.crypto.masked.rings import Elements
from vertree.core.errors import ClusterError, RefusalError, VertreeError
from vertree.core.settings.cluster import is_protected
from vertree.core.system.arrays import Flags
from vertree.core.system.stored import Cluster, StoredWords
from vertree.core.system.version import VERSION
from vertree.wire import dask_tasks

T = TypeVar("T")

CONNECT_SECONDS = 10
STALL_SECONDS = 120
"""A step that takes this long has failed. Dask would wait for a paused worker for ever."""

_BLOCK_BYTES = 2**24
_MOST_BYTES_IN_A_TASK = 2**29


@contextmanager
def connected(address: str, job: str, party: str) -> Iterator[Cluster]:
    """Yield the cluster at this address, once it has proved fit for this party's job."""
    # Dask would log a lost connection, at length and beside the error that is raised for it.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    # It also warns of a task with a large argument, which a left operand is on purpose.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
    name = f"vertree-{job}"
    client = _client_for(address, name, party)
    try:
        yield _DaskCluster(client, name, party)
    finally:
        with suppress(OSError):  # A scheduler also drops the blocks of a client that just goes.
            client.close(timeout=CONNECT_SECONDS)


def _client_for(address: str, name: str, party: str) -> Client:
    """Connect, with the certificates that Dask's own configuration names."""
    has_tls = address.startswith("tls://")
    try:
        security = Security(require_encryption=has_tls)
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError):
        context = None
    if has_tls and context is None:
        raise RefusalError(
            f"{party}'s cluster needs readable PEM files for ca-file, client.cert and client.key "
            "under distributed.comm.tls, in Dask's configuration"
        )
    try:
        return Client(
            address,
            name=name,
            security=security,
            timeout=CONNECT_SECONDS,
            set_as_default=False,
            direct_to_workers=True,
        )
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        fault = (
            "shows a certificate that Dask's ca-file does not vouch for"
            if cause
            else "does not answer, or does not accept its certificate"
        )
        raise ClusterError(f"{party}'s cluster {fault}") from error


class _DaskCluster(Cluster):
    """The workers that a cluster has when a job begins. Making one checks them."""

    def __init__(self, client: Client, name: str, party: str) -> None:
        """Every party of the job gives its client the same `name`."""
        self._client = client
        self._title = f"{party}'s cluster"
        self._workers: dict[str, Any] = {}
        self._fault = "has a scheduler or a worker that cannot be reached or used"
        """What a failure of Dask's means at this stage."""
        self._check_versions()
        # Each party connects before it counts, so the later of any two sees the other.
        if self.call(lambda: client.run_on_scheduler(dask_tasks.clients_named, name=name)) > 1:
            raise RefusalError(
                f"{self._title} also serves another party of this job, and two parties' blocks "
                "together unmask the data; each needs a cluster of its own"
            )
        self._workers = self.call(client.scheduler.identity)["workers"]
        self._check_workers()
        self._fault = "lost a worker or its scheduler, or failed at a task"

    def reserve(
        self, rows: int, widths: Sequence[int], dtype: np.dtype[Any], advice: str
    ) -> list[StoredWords]:
        hosts = Counter(worker["host"] for worker in self._workers.values())
        neighbours = {address: hosts[worker["host"]] for address, worker in self._workers.items()}
        workers = list(self._workers)
        self.call(lambda: self._client.run(dask_tasks.return_freed_blocks, workers=workers))
        rooms = self.call(
            lambda: self._client.run(dask_tasks.room, neighbours=neighbours, workers=workers)
        ).values()
        # Every worker gets as many blocks, so the smallest decides.
        room = len(workers) * min(memory + disk for memory, disk in rooms)
        if (needed := rows * sum(widths) * dtype.itemsize) > room:
            raise RefusalError(
                f"this job needs about {needed / 1e6:,.0f} MB on {self._title}, whose workers have "
                f"room for {room / 1e6:,.0f} MB; add workers, {advice}"
            )
        threads = max(worker["nthreads"] for worker in self._workers.values())
        # A task's blocks are all in memory at once, even if the worker has to spill others.
        task_bytes = min(_MOST_BYTES_IN_A_TASK, min(memory for memory, _ in rooms) // 4 // threads)
        plan = _Plan(workers, threads, task_bytes)
        return [_ClusterWords(self, plan, rows, width, dtype) for width in widths]

    def call(self, step: Callable[[], Awaitable[T]]) -> T:
        """Take a step on the client's event loop. Raise a `ClusterError` if it fails or stalls."""

        async def in_time() -> T:
            task = asyncio.ensure_future(step())
            try:
                if not (await asyncio.wait([task], timeout=STALL_SECONDS))[0]:
                    raise ClusterError(f"{self._title} stood still for {STALL_SECONDS} seconds")
                if task.cancelled():
                    raise ConnectionError
                return task.result()
            finally:
                task.cancel()

        try:
            # The second limit holds if the client has given up, and its loop has stopped.
            result: T = self._client.sync(in_time, callback_timeout=STALL_SECONDS + CONNECT_SECONDS)
        except VertreeError:
            raise
        except Exception as error:
            raise ClusterError(f"{self._title} {self._fault}") from error
        return result

    def store(self, block: Elements, worker: str) -> Future:
        """Send a block straight to this worker, as a raw buffer. It stays while its future does."""
        client = self._client

        async def send() -> Future:
            sent = await client.scatter(block, [worker], hash=False, timeout=CONNECT_SECONDS)
            # It arrives unaligned, behind its header, and every product would have to copy it.
            return client.submit(np.copy, sent, workers=[worker], pure=False)

        return self.call(send)

    def sum_of(self, tasks: Sequence["_Task"]) -> Elements:
        """Have the workers make these (lefts, width) products, and add them up."""

        async def submit_all() -> list[Future]:
            return [task.submitted_to(self._client) for task in tasks]

        futures = self.call(submit_all)
        total = np.zeros((len(tasks[0].left), len(tasks[0].wanted)), tasks[0].left.dtype)
        # Taking a few at a time bounds this process's memory, and the length of a healthy step.
        at_once = 4 * len(self._workers)
        while futures:
            for product in self.call(lambda: asyncio.gather(*futures[:at_once])):
                total += product
            del futures[:at_once]
        return total

    def _check_versions(self) -> None:
        """Refuse unless the scheduler, which unpickles the tasks too, and all workers are alike."""
        client = self._client

        async def versions() -> set[str | None]:
            try:
                of_workers = await client.run(dask_tasks.version)
                return {await client.run_on_scheduler(dask_tasks.version), *of_workers.values()}
            except OSError:
                raise
            except Exception:  # Dask raises this bare class for a function that it cannot import.
                return {None}

        if self.call(versions) != {VERSION}:
            raise RefusalError(
                f"{self._title} needs vertree {VERSION} on its scheduler and on every worker"
            )

    def _check_workers(self) -> None:
        """Raise unless there are workers, each of which takes a block safely and multiplies it."""
        if not self._workers:
            raise ClusterError(f"{self._title} has no workers")
        if not all(map(is_protected, self._workers)):
            raise RefusalError(f"{self._title} has a worker that listens without TLS")
        one = np.ones((1, 1), np.uint32)
        wanted = np.ones(1, bool)
        self.sum_of([_Task(at, one, wanted, 0, [self.store(one, at)]) for at in self._workers])


@dataclass(frozen=True)
class _Plan:
    """How a matrix is dealt to the workers."""

    workers: Sequence[str]
    threads: int
    """How many tasks a worker runs at once."""
    task_bytes: int
    """The most bytes of blocks that one task may read."""


@dataclass(frozen=True)
class _Task:
    """The arguments of `product_of_blocks`, and the worker that holds those blocks."""

    worker: str
    left: Elements
    wanted: Flags
    skipped: int
    blocks: Sequence[Future]

    def submitted_to(self, client: Client) -> Future:
        """Return the product's future. No other worker may take the task, and copy the blocks."""
        arguments = self.left, self.wanted, self.skipped, *self.blocks
        return client.submit(
            dask_tasks.product_of_blocks, *arguments, workers=[self.worker], pure=False
        )


class _ClusterWords(StoredWords):
    """A matrix in blocks of equally many rows, which are dealt to the workers in turn.

    Any long stretch of rows thus keeps all the workers busy.
    """

    def __init__(
        self, cluster: _DaskCluster, plan: _Plan, rows: int, width: int, dtype: np.dtype[Any]
    ) -> None:
        self._cluster = cluster
        self._plan = plan
        self._rows = rows
        row_bytes = max(1, width * dtype.itemsize)
        most_rows = max(1, min(_BLOCK_BYTES, plan.task_bytes) // row_bytes)
        turns = math.ceil(rows / most_rows / len(plan.workers))
        self._block_rows = math.ceil(rows / turns / len(plan.workers))
        self._most_blocks_in_a_task = max(1, plan.task_bytes // (self._block_rows * row_bytes))
        self._blocks: list[Future] = []
        self._next_block = np.empty((self._block_rows, width), dtype)
        self._rows_filled = 0

    def append(self, words: Elements) -> None:
        while words.size:
            start = self._rows_filled % self._block_rows
            count = min(len(words), self._block_rows - start)
            self._next_block[start : start + count] = words[:count]
            self._rows_filled += count
            words = words[count:]
            if start + count == self._block_rows or self._rows_filled == self._rows:
                worker = self._worker_of(len(self._blocks))
                self._blocks.append(self._cluster.store(self._next_block[: start + count], worker))

    def product(self, left: Elements, rows: slice, wanted: Flags) -> Elements:
        step = self._block_rows
        tasks = []
        for numbers in self._groups(range(rows.start // step, math.ceil(rows.stop / step))):
            starts = [number * step - rows.start for number in numbers]
            columns = np.hstack([left[:, max(0, start) : start + step] for start in starts])
            blocks = [self._blocks[number] for number in numbers]
            skipped = max(0, -starts[0])
            tasks.append(_Task(self._worker_of(numbers[0]), columns, wanted, skipped, blocks))
        return self._cluster.sum_of(tasks)

    def _worker_of(self, number: int) -> str:
        return self._plan.workers[number % len(self._plan.workers)]

    def _groups(self, numbers: range) -> Iterator[range]:
        """Cut these blocks' numbers into groups that each lie on one worker, and suit one task.

        A task costs Dask more than a block's product does, so there are as few as fill the threads.
        """
        workers = len(self._plan.workers)
        in_a_task = math.ceil(len(numbers) / workers / self._plan.threads)
        stride = workers * min(in_a_task, self._most_blocks_in_a_task)
        for start in range(0, len(numbers), stride):
            wave = numbers[start : start + stride]
            yield from (wave[turn::workers] for turn in range(min(workers, len(wave))))
