"""The service beside a bare request to the same HTTP server, and a batch `predict`.

Usage: python benchmarks/serving.py [PARTNER_ROWS [REQUESTS]]
"""

import http.client
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow.parquet as pq
from workload import Workload

VERTREE = [sys.executable, "-m", "vertree"]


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


def main(partner_rows: int = 1_000_000, requests: int = 5000) -> None:
    folder = Workload(10_000, 2).folder
    wide = Workload(partner_rows, 2).folder
    boost = ["--learner", "boost", "--out", folder / "model", "--json"]
    subprocess.run(
        [*VERTREE, "run", folder / "scenario.toml", *boost], check=True, capture_output=True
    )
    later_rows = pq.read_table(wide / "owner0.parquet").drop_columns("y").slice(0, 100_000)
    pq.write_table(later_rows, folder / "later.parquet")
    pq.write_table(pq.read_table(wide / "owner1.parquet").slice(0, 100_000), folder / "few.parquet")
    use = [folder / "model", "--data", f"owner0={folder / 'later.parquet'}", "--data"]

    start = time.perf_counter()
    subprocess.run(
        [*VERTREE, "predict", *use, f"owner1={folder / 'few.parquet'}"],
        check=True,
        capture_output=True,
    )
    rate = len(later_rows) / (time.perf_counter() - start)
    print(f"predict: {rate:,.0f} rows a second, with start-up")

    command = [*VERTREE, "serve", *use, f"owner1={wide / 'owner1.parquet'}", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            port = int(re.findall(r"127.0.0.1:(\d+)", service.stderr.readline())[0])
            time.sleep(1)
            bodies = [
                json.dumps({"rows": [row]}) for row in later_rows.slice(0, requests).to_pylist()
            ]
            parties = psutil.Process(service.pid)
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
        finally:
            service.terminate()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
