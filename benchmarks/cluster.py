"""Boosting in a deployment whose parties each have a Dask cluster, beside one without.

Usage: PYTHONPATH=tests python benchmarks/cluster.py [ROWS [COLUMNS [TREES]]]

Everything runs on loopback under TLS, in the processes that the tests use too.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from workload import print_row

from support.clusters import PARTIES, Deployment, cpu_seconds, dask_clusters, peak_bytes

LAYOUTS = [(0, ""), (1, "4GB"), (2, "4GB"), (4, "4GB"), (1, "400MB")]
"""How many workers each party has, and their memory limit."""
IDLE_SECONDS = 8
"""Dask polls even without work, which counts for more the longer a busy machine takes."""


def measure(folder: Path, chosen: argparse.Namespace, workers: int, limit: str) -> object:
    """Train once, print a row of figures, and return the trees."""
    columns = chosen.columns // 2, chosen.columns - chosen.columns // 2
    with (
        dask_clusters(folder, PARTIES if workers else (), workers, limit) as clusters,
        Deployment(folder, chosen.rows, columns, clusters, trees=chosen.trees) as deployment,
    ):
        owners = list(deployment.owners.values())
        dask = [
            process
            for cluster in clusters.values()
            for process in (cluster.scheduler, *cluster.workers)
        ]
        evaluators_workers = clusters["shop"].workers if workers else []
        idle = max(map(peak_bytes, evaluators_workers), default=0)
        idling = -cpu_seconds(dask)
        time.sleep(IDLE_SECONDS)
        idling += cpu_seconds(dask)
        start = time.perf_counter()
        of_parties = -cpu_seconds(owners) - sum(os.times()[2:4])
        of_dask = -cpu_seconds(dask)
        trees = deployment.train()
        of_parties += cpu_seconds(owners) + sum(os.times()[2:4])
        of_dask += cpu_seconds(dask)
        peak = max(map(peak_bytes, evaluators_workers), default=0)
        print_row(
            f"{workers} of {limit}" if workers else "none",
            f"{max(deployment.coordinators_peak, *map(peak_bytes, owners)) / 1e6:,.0f}",
            f"{peak / 1e6:,.0f}",
            f"{idle / 1e6:,.0f}",
            f"{of_parties:.1f}",
            f"{of_dask:.1f}",
            f"{idling * (time.perf_counter() - start) / IDLE_SECONDS:.1f}",
        )
        return trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int, nargs="?", default=60_000)
    parser.add_argument("columns", type=int, nargs="?", default=100)
    parser.add_argument("trees", type=int, nargs="?", default=10)
    chosen = parser.parse_args()
    print(f"An evaluator's matrix: {chosen.rows * chosen.columns * 31 * 4 / 1e6:,.0f} MB")
    print_row(
        *("Workers", "Largest party, MB", "A worker, MB", "An idle worker, MB"),
        *("Parties, CPU s", "Dask, CPU s", "Of which idling"),
    )
    models = []
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            models.append(measure(Path(folder), chosen, *layout))
    if any(model != models[0] for model in models):
        raise SystemExit("The models differ.")
    print("All the models are the same.")


if __name__ == "__main__":
    main()
