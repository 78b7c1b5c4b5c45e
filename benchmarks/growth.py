"""How cost grows with the table and the owners, what a slow network adds, and prediction speed.

python benchmarks/growth.py [SECTION...], where a section is one of the functions at the end
"""

from dataclasses import replace
from functools import partial

import numpy as np
from workload import Timing, Workload, boosting, print_row, run_sections, sampled_memory, timed

from vertree.core.settings.toml import load
from vertree.scenarios import train as runs
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.network import NETWORKS
from vertree.scenarios.scenario import Scenario

PROTOCOLS = ("shuffle", "plain", "paillier")


def ratios(large: Timing, base: Timing) -> str:
    sent = large.cost["bytes"] / base.cost["bytes"]
    return f"{large.fit / base.fit:.1f}× / {large.cpu / base.cpu:.1f}× / {sent:.1f}×"


def compare_mpc(title: str, base: Workload, larger: Workload, trees: int) -> None:
    small = base.run("mpc", *boosting(trees), repeats=1)
    with sampled_memory() as samples:
        large = larger.run("mpc", *boosting(trees), repeats=1)
    print(
        f"mpc, {trees} trees, {title}: {ratios(large, small)} the fit seconds / CPU seconds / "
        f"bytes, which were {small.fit:.1f} / {small.cpu:.1f} / {small.cost['bytes'] / 1e6:,.0f} "
        f"MB. The largest process takes {max(samples) / 1e9:.2f} GB apart from mapped files."
    )


def mpc_rows() -> None:
    """Compare a million rows with 100,000. This needs 16 GB in the folder for temporary files."""
    base = Workload(100_000, owners=2, depth=4)
    compare_mpc("1,000,000 rows for 100,000", base, replace(base, rows=1_000_000), trees=10)


def mpc_partner() -> None:
    base = Workload(20_000, owners=2, depth=4)
    larger = replace(base, unmatched=2_000_000 - base.rows)
    compare_mpc("20,000 rows, a partner of 2,000,000 for one of 20,000", base, larger, trees=50)


def mpc_owners() -> None:
    base = Workload(100_000, owners=2, depth=4)
    compare_mpc("100,000 rows, 16 owners for 2", base, replace(base, owners=16), trees=50)


def mpc_wan() -> None:
    """Time a job of one tree on a slow network, and what each further tree adds to it."""
    scenario = load(Scenario, Workload(100_000, 2).folder / "scenario.toml")
    wan = NETWORKS["wan"]

    def measured_and_formula(trees: int) -> np.ndarray:
        job = scenario.changed(
            protocol="mpc", tree={"learner": "boost", "trees": trees, "max_depth": 4}
        )
        cost = runs.train(
            job.settings, runs.setups_of(job), partial(as_processes, network=wan)
        ).cost
        return np.array([cost["seconds"]["total"], wan.delay(cost["trips"], cost["bytes"])])

    first = measured_and_formula(1)
    five = measured_and_formula(5)
    for title, (seconds, formula) in (("one tree", first), ("a further tree", (five - first) / 4)):
        print(
            f"mpc, 100,000 rows, wan: {title} takes {seconds:.1f} s, {seconds / formula:.2f}× the "
            f"{formula:.1f} s of trips × one-way latency + bytes ÷ bandwidth."
        )


def tenfold() -> None:
    base = Workload(20_000, owners=2)
    print_row("fit seconds / CPU seconds / bytes", *PROTOCOLS)
    bases = [base.run(protocol) for protocol in PROTOCOLS]
    print_row(
        "base",
        *(
            f"{timing.fit:.2f} / {timing.cpu:.1f} / {timing.cost['bytes'] / 1e6:.1f} MB"
            for timing in bases
        ),
    )
    for axis in ("rows", "columns", "classes", "owners"):
        larger = replace(base, **{axis: 10 * getattr(base, axis)})
        timings = (larger.run(protocol, repeats=1) for protocol in PROTOCOLS)
        cells = map(ratios, timings, bases)
        print_row(f"10× the {axis}", *cells)


def networks() -> None:
    scenario = load(Scenario, Workload(100_000).folder / "scenario.toml")
    wan = NETWORKS["wan"]
    print_row(
        "protocol", "MB", "rounds", "s on loopback", "s at 100 Mbit/s, 50 ms", "added", "by formula"
    )
    for protocol in PROTOCOLS:
        settings = scenario.settings.changed(protocol=protocol)
        setups = runs.setups_of(scenario)
        near, far = (
            runs.train(settings, setups, partial(as_processes, network=network)).cost
            for network in (None, wan)
        )
        seconds = near["seconds"]["total"], far["seconds"]["total"]
        times = (*seconds, seconds[1] - seconds[0], wan.delay(far["trips"], far["critical_bytes"]))
        print_row(
            protocol,
            f"{far['bytes'] / 1e6:.1f}",
            far["rounds"],
            *(f"{figure:.1f}" for figure in times),
        )


def prediction() -> None:
    workload = Workload(100_000)
    folder = workload.folder
    workload.run("shuffle", "--out", str(folder / "model"), repeats=1)
    files = ["--scenario", str(folder / "scenario.toml"), "--out", str(folder / "predictions.csv")]
    timing = timed(["predict", str(folder / "model"), *files])
    print(f"Prediction: {workload.rows / timing.total:,.0f} rows/s, {timing.cpu:.1f} CPU s.")


if __name__ == "__main__":
    run_sections(tenfold, networks, prediction, mpc_rows, mpc_partner, mpc_owners, mpc_wan)
