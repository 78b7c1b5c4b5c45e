"""How cost grows with the table and the owners, what a slow network adds, and prediction speed.

python benchmarks/growth.py
"""

from dataclasses import replace
from functools import partial

from workload import Timing, Workload, print_row, timed

from vertree.core.settings.toml import load
from vertree.scenarios import train as runs
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.network import NETWORKS
from vertree.scenarios.scenario import Scenario

PROTOCOLS = ("shuffle", "plain", "paillier")


def ratios(large: Timing, base: Timing) -> str:
    sent = large.cost["bytes"] / base.cost["bytes"]
    return f"{large.fit / base.fit:.1f}× / {large.cpu / base.cpu:.1f}× / {sent:.1f}×"


def tenfold() -> None:
    base = Workload(20_000, owners=2)
    print_row("fit seconds / CPU seconds / bytes", *PROTOCOLS)
    bases = [base.run(protocol) for protocol in PROTOCOLS]
    print_row(
        "base", *(f"{b.fit:.2f} / {b.cpu:.1f} / {b.cost['bytes'] / 1e6:.1f} MB" for b in bases)
    )
    for axis in ("rows", "columns", "classes", "owners"):
        larger = replace(base, **{axis: 10 * getattr(base, axis)})
        timings = (larger.run(protocol, repeats=1) for protocol in PROTOCOLS)
        cells = map(ratios, timings, bases)
        print_row(f"10× the {axis}", *cells)


def networks() -> None:
    scenario, wan = load(Scenario, Workload(100_000).folder / "scenario.toml"), NETWORKS["wan"]
    print_row(
        "protocol", "MB", "rounds", "s on loopback", "s at 100 Mbit/s, 50 ms", "added", "by formula"
    )
    for protocol in PROTOCOLS:
        settings, setups = scenario.settings.changed(protocol=protocol), runs.setups_of(scenario)
        near, far = (
            runs.train(settings, setups, partial(as_processes, network=it)).cost
            for it in (None, wan)
        )
        seconds = near["seconds"]["total"], far["seconds"]["total"]
        times = (*seconds, seconds[1] - seconds[0], wan.delay(far["trips"], far["critical_bytes"]))
        print_row(
            protocol, f"{far['bytes'] / 1e6:.1f}", far["rounds"], *(f"{it:.1f}" for it in times)
        )


def prediction() -> None:
    workload = Workload(100_000)
    folder = workload.folder
    workload.run("shuffle", "--out", str(folder / "model"), repeats=1)
    files = ["--scenario", str(folder / "scenario.toml"), "--out", str(folder / "predictions.csv")]
    timing = timed(["predict", str(folder / "model"), *files])
    print(f"Prediction: {workload.rows / timing.total:,.0f} rows/s, {timing.cpu:.1f} CPU s.")


if __name__ == "__main__":
    tenfold()
    networks()
    prediction()
