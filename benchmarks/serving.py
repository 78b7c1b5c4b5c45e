"""The service beside a bare request to the same HTTP server, and a batch `predict`.

Usage: python benchmarks/serving.py [PARTNER_ROWS [REQUESTS]] [--beside CHECKOUT]

With --beside it times only single scores, in turns with the service of another checkout, which must
have its own `.venv`. This checkout's service always counts each person's answers on the disk.
"""

import argparse
import http.client
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from workload import Workload

VERTREE = [sys.executable, "-m", "vertree"]
COUNTING_VERTREE = [
    sys.executable,
    "-c",
    "import runpy, vertree.scenarios.serve as local; local.ANSWERS_PER_PERSON = 1000; "
    "runpy.run_module('vertree', run_name='__main__')",
]
TURN_REQUESTS = 25


def for_training(wide: Path, rows: int) -> Path:
    """Return a folder with a workload's first rows. Another workload's would count as drift."""
    folder = wide / "training"
    folder.mkdir()
    shutil.copy(wide / "scenario.toml", folder)
    for path in wide.glob("owner*.parquet"):
        pq.write_table(pq.read_table(path).slice(0, rows), folder / path.name)
    return folder


def train(vertree: list[str], folder: Path, model: Path) -> None:
    """Boost 50 trees of depth 4 on a workload's folder."""
    words = ["run", folder / "scenario.toml", "--learner", "boost", "--out", model]
    subprocess.run([*vertree, *words], check=True, capture_output=True)


def port_in(messages: Iterable[str]) -> int:
    """Wait for a service to say where it listens, and pass on any notes that come first."""
    for line in messages:
        if found := re.search(r"127\.0\.0\.1:(\d+)", line):
            return int(found[1])
        print(line, end="", file=sys.stderr)
    sys.exit("the service did not start")


@contextmanager
def serving(
    vertree: list[str], model: Path, label_owners: Path, partners: Path
) -> Iterator[tuple[int, psutil.Process]]:
    """Serve a model with these owners' files, and yield its port and its coordinator."""
    files = ["--data", f"owner0={label_owners}", "--data", f"owner1={partners}"]
    command = [*vertree, "serve", model, *files, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            port = port_in(service.stderr)
            time.sleep(1)
            yield port, psutil.Process(service.pid)
        finally:
            service.terminate()


def latencies(port: int, bodies: list[str | None]) -> list[float]:
    """Return each request's milliseconds over one connection. A body of None asks for health."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    times = []
    for body in bodies:
        start = time.perf_counter()
        method, path = ("POST", "/predict") if body else ("GET", "/health")
        connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        times.append(1000 * (time.perf_counter() - start))
    return times


def megabytes(process: psutil.Process) -> list[int]:
    return [member.memory_info().rss >> 20 for member in (process, *process.children())]


def cpu_seconds(process: psutil.Process) -> float:
    """Return the CPU time that the coordinator and the owners have used so far."""
    return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children()))


def beside_large_requests(port: int, large: str, small: list[str | None]) -> None:
    """Print how long single rows take while another client sends large requests."""
    times = []
    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(latencies, port, [large] * 3)
        while not background.done():
            times += latencies(port, [small[len(times) % len(small)]])
    print(
        f"1,000 rows: median {np.median(background.result()):,.0f} ms; one row meanwhile: "
        f"median {np.median(times):.0f} ms, worst {max(times):.0f} ms"
    )


def one_row_bodies(table: pa.Table, count: int) -> list[str | None]:
    """Return a request's body for each of the table's first rows."""
    return [json.dumps({"rows": [row]}) for row in table.slice(0, count).to_pylist()]


def in_turns(checkout: Path, partner_rows: int, requests: int) -> None:
    """Print what one score costs here and in another checkout, and the ratios."""
    wide = Workload(partner_rows, 2).folder
    folder = for_training(wide, rows=2000)
    files = wide / "owner0.parquet", wide / "owner1.parquet"
    bodies = one_row_bodies(pq.read_table(files[0]).drop_columns("y"), requests)
    other = [str(checkout / ".venv/bin/python"), "-P", "-m", "vertree"]
    sides = {"here": COUNTING_VERTREE, str(checkout): other}
    times = {name: [] for name in sides}
    cpu = dict.fromkeys(sides, 0.0)
    with ExitStack() as stack:
        services = {}
        for number, (name, vertree) in enumerate(sides.items()):
            model = folder / f"model{number}"
            train(vertree, folder, model)
            services[name] = stack.enter_context(serving(vertree, model, *files))
            latencies(services[name][0], bodies[:1])  # The first request imports modules.
        for start in range(0, len(bodies), TURN_REQUESTS):
            for name, (port, parties) in services.items():
                used = cpu_seconds(parties)
                times[name] += latencies(port, bodies[start : start + TURN_REQUESTS])
                cpu[name] += 1000 * (cpu_seconds(parties) - used) / len(bodies)
    medians = {name: np.median(of_side) for name, of_side in times.items()}
    for name in sides:
        print(f"{name}: median {medians[name]:.1f} ms, {cpu[name]:.1f} ms of CPU")
    print(
        f"ratio: {medians['here'] / medians[str(checkout)]:.2f} in time, "
        f"{cpu['here'] / cpu[str(checkout)]:.2f} in CPU"
    )


def alone(partner_rows: int, requests: int) -> None:
    """Print this checkout's figures for a batch, for single rows, and under load."""
    wide = Workload(partner_rows, 2).folder
    folder = for_training(wide, rows=10_000)
    model = folder / "model"
    train(VERTREE, folder, model)
    later_rows = pq.read_table(wide / "owner0.parquet").drop_columns("y").slice(0, 100_000)
    later = folder / "later.parquet"
    pq.write_table(later_rows, later)
    pq.write_table(pq.read_table(wide / "owner1.parquet").slice(0, 100_000), folder / "few.parquet")
    files = ["--data", f"owner0={later}", "--data", f"owner1={folder / 'few.parquet'}"]

    start = time.perf_counter()
    subprocess.run([*VERTREE, "predict", model, *files], check=True, capture_output=True)
    rate = len(later_rows) / (time.perf_counter() - start)
    print(f"predict: {rate:,.0f} rows a second, with start-up")

    bodies = one_row_bodies(later_rows, requests)
    with serving(COUNTING_VERTREE, model, later, wide / "owner1.parquet") as (port, parties):
        for name, requests_sent in (("bare", [None] * 500), ("one row", bodies[:500])):
            used = cpu_seconds(parties)
            median, worst = np.percentile(latencies(port, requests_sent), [50, 99])
            cpu = 1000 * (cpu_seconds(parties) - used) / len(requests_sent)
            print(
                f"{name}: median {median:.1f} ms, 99th percentile {worst:.1f} ms, "
                f"{cpu:.2f} ms of CPU"
            )
        before = megabytes(parties)
        start = time.perf_counter()
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda client: latencies(port, bodies[client::32]), range(32)))
        print(f"32 clients: {len(bodies) / (time.perf_counter() - start):,.0f} rows a second")
        print(f"MB of each process: {before}, then {megabytes(parties)}")
        large = json.dumps({"rows": later_rows.slice(0, 1000).to_pylist()})
        beside_large_requests(port, large, bodies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("partner_rows", type=int, nargs="?", default=1_000_000)
    parser.add_argument("requests", type=int, nargs="?", default=5000)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    chosen = parser.parse_args()
    if chosen.beside:
        in_turns(chosen.beside, chosen.partner_rows, chosen.requests)
    else:
        alone(chosen.partner_rows, chosen.requests)


if __name__ == "__main__":
    main()
