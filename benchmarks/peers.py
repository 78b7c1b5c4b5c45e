"""Timing the peers. FATE and XGBoost each get an environment, and no network but loopback."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import phe
from sklearn.tree import DecisionTreeClassifier
from workload import Timing, Workload, median

HOME = Path(__file__).parents[1] / ".peers"
REQUIREMENTS = {
    "fate": ["pyfate==2.2.0", "pandas==2.1.4", "torch==2.13.0", "setuptools<80", "pyarrow==17.0.0"],
    "xgboost": [
        "--no-deps",
        "xgboost==3.2.0",
        "numpy",
        "scipy",
        "pandas",
        "pyarrow",
        "python-dateutil",
        "six",
    ],
}


def scikit_learn(workload: Workload) -> Timing:
    values, labels = workload.arrays()
    start, cpu_start = time.perf_counter(), time.process_time()
    DecisionTreeClassifier(max_depth=workload.depth, random_state=0).fit(values, labels)
    seconds = time.perf_counter() - start
    return Timing(seconds, seconds, time.process_time() - cpu_start)


def textbook_phe(workload: Workload, columns: int) -> Timing:
    """Only to encrypt each label, and to add it once per column and level. Scaled from a sample."""
    public, _ = phe.generate_paillier_keypair(n_length=2048)
    start = time.process_time()
    sample = [public.encrypt(label % 2) for label in range(300)]
    encrypting, start = (time.process_time() - start) / 300, time.process_time()
    sum(sample * 200, sample[0])
    adding = (time.process_time() - start) / 60_000
    seconds = workload.rows * (encrypting + adding * columns * workload.depth)
    return Timing(seconds, seconds, seconds)


def fate(workload: Workload) -> Timing:
    return _isolated("fate", workload)


def xgboost(workload: Workload, start: str = "fork") -> Timing:
    """With `start` set to spawn, each party is an interpreter of its own, as when deployed."""
    return median([_isolated("xgboost", workload, start) for _ in range(3)])


def _isolated(name: str, workload: Workload, *arguments: str) -> Timing:
    """XGBoost's server binds every interface, so this needs a network namespace."""
    python = HOME / name / "bin" / "python"
    if not (HOME / name / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        (HOME / name / "ready").touch()
    with tempfile.TemporaryDirectory() as scratch:
        for path in workload.folder.glob("owner*.parquet"):
            Path(scratch, path.name).symlink_to(path)
        Path(scratch, "job.json").write_text(json.dumps(vars(workload)))
        script = Path(__file__).resolve().with_name(f"peer_{name}.py")
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", python, script, *arguments]
        start = time.perf_counter()
        done = subprocess.run(
            ["unshare", "--net", "--map-root-user", *inside],
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        total = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        parties = [json.loads(path.read_text()) for path in Path(scratch).glob("timing-*.json")]
    return Timing(max(it["fit"] for it in parties), total, sum(it["cpu"] for it in parties))
