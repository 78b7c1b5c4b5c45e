"""vertree beside its peers. Each ratio comes from one run on one machine.

python benchmarks/speed.py [SECTION...], where a section is one of the functions below
"""

import time
import timeit
from collections.abc import Callable
from functools import partial
from operator import itemgetter

import numpy as np
import peers
from threadpoolctl import threadpool_limits
from workload import (
    BoostingCost,
    Spent,
    Timing,
    Workload,
    boosting,
    many_classes,
    median,
    peak_memory,
    print_row,
    run_sections,
    timed,
)

from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.paillier.modular import HAS_KERNEL
from vertree.core.system.threads import Threads

ARITHMETICS = {"kernel": True, "gmpy2": False} if HAS_KERNEL else {"gmpy2": False}


def compare(title: str, ours: Timing, peer: str, theirs: Timing, measure: str = "fit") -> None:
    def times(timing: Timing) -> str:
        return f"{timing.total if measure == 'total' else timing.fit:,.2f} ({timing.cpu:,.1f})"

    ratio = getattr(theirs, measure) / getattr(ours, measure)
    print_row(title, times(ours), peer, times(theirs), f"{ratio:.3g}× ({measure})")


def mpc(kernel: bool = True) -> None:
    small = Workload(10_000, 2, depth=4)
    large = Workload(100_000, 2, depth=4)
    name = "mpc" if kernel else "mpc without a compiler"
    for workload in (small, large):
        ours = workload.run("mpc", *boosting(50), kernel=kernel, repeats=1)
        cpu = ours.cpu / 50
        sent = ours.cost["bytes"] / 50e6
        trips = ours.cost["trips"] / 50
        print(
            f"{name}, {workload.rows:,} rows: each of 50 trees takes {cpu:.2f} CPU s, "
            f"{sent:.1f} MB and {trips:.0f} trips."
        )
        print(f"It takes {ours.fit:.1f} s to fit, and {peak_memory(ours)}.")
    compare(
        f"{name}, 50 trees, 100,000 rows",
        ours,
        "scikit-learn",
        peers.scikit_learn_boosting(large, 50),
    )
    single = Workload(100_000, 2)
    compare(
        f"{name}, one tree, 100,000 rows",
        single.run("mpc", kernel=kernel),
        "scikit-learn",
        peers.scikit_learn(single),
    )


def mpc_uncompiled() -> None:
    mpc(kernel=False)


def mpc_product() -> None:
    """AᵀV on one core, beside numpy's plain scan of A, and BLAS on numbers of the same width."""

    def seconds(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, timer=time.process_time, number=1))

    matrix = np.ones((100_000, 960), np.uint32)
    square = np.ones((2_000, 2_000), np.float32)
    with threadpool_limits(1):
        peak = len(square) ** 3 / seconds(lambda: square @ square)
    bandwidth = matrix.nbytes / seconds(matrix.max)
    print(
        f"A scan reads {bandwidth / 1e9:.0f} GB/s, and BLAS makes {peak / 1e9:.0f} billion "
        "float32 multiplications a second."
    )
    for sums in (2, 4, 8, 32):  # A tree of depth 4 takes 2, 2, 4 and 8.
        values = np.ones((sums, len(matrix)), np.uint32)
        rate = sums * matrix.size / seconds(partial(word_product, values, matrix, Threads(1)))
        read = rate / sums * matrix.itemsize
        print(
            f"AᵀV for {sums} sums: {read / 1e9:.0f} GB/s ({read / bandwidth:.0%}), and "
            f"{rate / 1e9:.0f} billion multiplications a second ({rate / peak:.0%})."
        )


def fate() -> None:
    workload = Workload(10_000, owners=2, depth=5)
    theirs = peers.fate(workload)
    for name, kernel in ARITHMETICS.items():
        ours = workload.run("paillier", kernel=kernel)
        compare(f"paillier, 10,000 rows, {name}", ours, "FATE", theirs)


def phe() -> None:
    # The larger job is charged only for the 20 columns that are not the label owner's.
    for workload, columns in ((Workload(10_000, 2, depth=5), 30), (Workload(100_000), 20)):
        theirs = peers.textbook_phe(workload, columns)
        for name, kernel in ARITHMETICS.items():
            ours = workload.run("paillier", kernel=kernel, repeats=1)
            compare(
                f"paillier, {workload.rows:,} rows, {name}", ours, "textbook phe", theirs, "cpu"
            )


def pooled() -> None:
    small = Workload(100_000)
    large = Workload(1_000_000)
    ours = small.run("shuffle")
    compare("shuffle, 100,000 rows", ours, "scikit-learn", peers.scikit_learn(small))
    after = ours.cost["bytes"] - sum(ours.cost["bytes_by_phase"]["alignment"].values())
    scikit_learn = peers.scikit_learn(large)
    xgboost = peers.xgboost(large)
    shuffle = large.run("shuffle")
    compare("shuffle, 1,000,000 rows", shuffle, "scikit-learn", scikit_learn)
    compare("shuffle, 1,000,000 rows", shuffle, "XGBoost", xgboost)
    compare("plain, 1,000,000 rows", large.run("plain"), "XGBoost", xgboost)
    compare("fit, 1,000,000 rows", large.fit(), "scikit-learn", scikit_learn)
    print(f"shuffle sends {after / 1e6:.1f} MB after aligning 100,000 rows.")
    print(f"10× the rows take {shuffle.fit / ours.fit:.1f}× as long, and {peak_memory(shuffle)}.")


def parties() -> None:
    """Time eight owners beside XGBoost, in turns, since jobs this short feel every
    change in load."""
    workload = Workload(100_000, owners=8)
    for start, name in (("spawn", "an interpreter each"), ("fork", "forked")):
        turns = [
            (workload.run("plain", repeats=1), peers.xgboost(workload, start, repeats=1))
            for _ in range(9)
        ]
        ours, theirs = (median(side, "total") for side in zip(*turns, strict=True))
        compare("plain, 100,000 rows, 8 owners", ours, f"XGBoost, {name}", theirs, "total")


def boost() -> None:
    workload = Workload(100_000, depth=4)
    ours = workload.fit(*boosting(50))
    theirs = peers.scikit_learn_boosting(workload, 50)
    for measure in ("fit", "cpu"):
        compare("fit, 50 trees, 100,000 rows", ours, "scikit-learn", theirs, measure)


def classes() -> None:
    text, numbers = (
        median([timed(["fit", str(path), "--label", "y"]) for _ in range(3)])
        for path in (many_classes(as_text=True), many_classes(as_text=False))
    )
    for measure in ("fit", "cpu"):
        compare("1,000 classes, numeric columns", numbers, "text columns", text, measure)


def sgb() -> None:
    workload = Workload(100_000, owners=2, depth=4)
    theirs = beside_mpc(workload, "sgb")
    for name, kernel in ARITHMETICS.items():
        ours = workload.boosting_cost("paillier", kernel=kernel)
        print_cost(f"paillier, 100,000 rows, {name}", ours)
        print(
            f"A tree takes {ours.each_tree.cpu / theirs.each_tree.cpu:.2f}× the CPU time of SGB's."
        )


def ss_xgb() -> None:
    beside_mpc(Workload(10_000, owners=2, depth=4), "ss-xgb")


def beside_mpc(workload: Workload, learner: str) -> BoostingCost:
    """One of SecretFlow's learners, scaled to 50 trees, against a whole job of 50.

    They take three turns, and the turn with the median ratio counts.
    """
    turns = []
    for _ in range(3):
        theirs = peers.secretflow(workload, learner)
        job = workload.run("mpc", *boosting(50), repeats=1)
        turns.append((theirs.of(50).cpu / job.cpu, theirs, Spent(job.cpu, job.cost["bytes"])))
    turns.sort(key=itemgetter(0))
    ratio, theirs, ours = turns[len(turns) // 2]
    print_cost(f"{learner}, {workload.rows:,} rows", theirs)
    print(
        f"50 trees take it {theirs.of(50)}, and mpc {ours}: {ratio:.1f}× the CPU time "
        f"({turns[0][0]:.1f} to {turns[-1][0]:.1f}), and {theirs.of(50).bytes / ours.bytes:.2f}× "
        "the bytes."
    )
    return theirs


def print_cost(name: str, cost: BoostingCost) -> None:
    print(f"{name}: set-up {cost.set_up}; each tree {cost.each_tree}.", flush=True)


def demo() -> None:
    timing = median([timed(["demo"]) for _ in range(3)])
    print(f"The demo takes {timing.total:.1f} s, and {timing.cpu:.1f} CPU s.")


if __name__ == "__main__":
    print_row("vertree", "s (CPU s)", "peer", "s (CPU s)", "ratio")
    of_mpc = mpc, mpc_uncompiled, mpc_product
    run_sections(*of_mpc, fate, phe, pooled, parties, boost, classes, demo, sgb, ss_xgb)
