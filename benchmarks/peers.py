"""Timing the peers. Most get an environment of their own, and no network but loopback."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import phe
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier
from workload import BoostingCost, Spent, Timing, Workload, median

HOME = Path(__file__).parents[1] / ".peers"
INSTALLS = {
    "fate": ["pyfate==2.2.0 pandas==2.1.4 torch==2.13.0 setuptools<80 pyarrow==17.0.0"],
    "xgboost": ["--no-deps xgboost==3.2.0 numpy scipy pandas pyarrow python-dateutil six"],
    # SecretFlow pins development builds of its own parts, so releases stand in for some of them.
    "secretflow": [
        "aiobotocore==2.17.0 cachetools click cloudpickle duckdb==1.0.0 grpcio jax==0.4.34 "
        "multiprocess numpy<2 pandas==1.5.3 protobuf<5 psutil pyarrow==14.0.2 requests "
        "s3fs==2024.2.0 scikit-learn==1.5.2 sqlglot==25.5.1 termcolor",
        "--no-deps secretflow==1.14.0b0 spu==0.9.5 sf-heu==0.5.2b0 sf-sml==0.1.0.dev20250623 "
        "secretflow-spec==1.1.0b0 secretflow-dataproxy==0.5.0.dev20250416 kuscia==0.0.3b0 "
        "secretflow-serving-lib==0.10.0.dev20250414 sdc-apis==0.1.0b0 sdc-sdk==0.1.0b0",
    ],
}
"""For each peer, the arguments of each call of `pip install`."""


def scikit_learn(workload: Workload) -> Timing:
    values, labels = workload.arrays()
    start = time.perf_counter()
    cpu_start = time.process_time()
    DecisionTreeClassifier(max_depth=workload.depth, random_state=0).fit(values, labels)
    seconds = time.perf_counter() - start
    return Timing(seconds, seconds, time.process_time() - cpu_start)


def scikit_learn_boosting(workload: Workload, trees: int) -> Timing:
    """Time five trees of scikit-learn's boosting, and scale that to `trees`."""
    values, labels = workload.arrays()
    model = GradientBoostingClassifier(n_estimators=5, max_depth=workload.depth, random_state=0)
    start = time.perf_counter()
    cpu_start = time.process_time()
    model.fit(values, labels)
    scale = trees / model.n_estimators
    seconds = scale * (time.perf_counter() - start)
    return Timing(seconds, seconds, scale * (time.process_time() - cpu_start))


def textbook_phe(workload: Workload, columns: int) -> Timing:
    """Estimate from a sample the time to encrypt each label, and add it for each
    column and level."""
    public, _ = phe.generate_paillier_keypair(n_length=2048)
    start = time.process_time()
    sample = [public.encrypt(label % 2) for label in range(300)]
    encrypting = (time.process_time() - start) / 300
    start = time.process_time()
    sum(sample * 200, sample[0])
    adding = (time.process_time() - start) / 60_000
    seconds = workload.rows * (encrypting + adding * columns * workload.depth)
    return Timing(seconds, seconds, seconds)


def fate(workload: Workload) -> Timing:
    return _timed("fate", workload)


def xgboost(workload: Workload, start: str = "fork", repeats: int = 3) -> Timing:
    """With `start` set to spawn, each party is an interpreter of its own, as when deployed."""
    return median([_timed("xgboost", workload, start) for _ in range(repeats)])


def secretflow(workload: Workload, learner: str) -> BoostingCost:
    """Measure the set-up and the cost of a tree for the `learner` `sgb` or `ss-xgb`."""
    parties, _ = _run_job("secretflow", workload, learner)
    # Every party reads the same loopback counter, but only its own CPU time.
    first, last = (
        Spent(
            sum(marks[mark]["cpu"] for marks in parties),
            max(marks[mark]["bytes"] for marks in parties),
        )
        for mark in (0, -1)
    )
    return BoostingCost.between(first, last, trees=len(parties[0]))


def run_isolated(name: str, script: str, folder: Path, *arguments: str) -> float:
    """Run a script of this directory in `folder`, with a peer's Python. Returns the seconds taken.

    XGBoost's server binds every interface, so this needs a network namespace.
    """
    python = HOME / name / "bin" / "python"
    if not (HOME / name / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / name], check=True)
        for words in INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *words.split()], check=True)
        (HOME / name / "ready").touch()
    path = Path(__file__).resolve().with_name(script)
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", python, path, *arguments]
    start = time.perf_counter()
    done = subprocess.run(
        ["unshare", "--net", "--map-root-user", *inside], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return time.perf_counter() - start


def _timed(name: str, workload: Workload, *arguments: str) -> Timing:
    parties, total = _run_job(name, workload, *arguments)
    return Timing(
        max(party["fit"] for party in parties), total, sum(party["cpu"] for party in parties)
    )


def _run_job(name: str, workload: Workload, *arguments: str) -> tuple[list[Any], float]:
    """What each party reports, and the seconds of the whole job."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for path in workload.folder.glob("owner*.parquet"):
            (folder / path.name).symlink_to(path)
        (folder / "job.json").write_text(json.dumps(vars(workload)))
        total = run_isolated(name, f"peer_{name}.py", folder, *arguments)
        return [json.loads(path.read_text()) for path in folder.glob("timing-*.json")], total
