"""One SecureBoost tree in FATE, between a guest and a host, at 2048 bits. peers.py runs this."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from fate.arch.dataframe import PandasReader
from fate.arch.launchers.multiprocess_launcher import launch
from fate.ml.ensemble import HeteroSecureBoostGuest, HeteroSecureBoostHost


def cpu_seconds() -> float:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def party(context: Any) -> None:
    rank = 0 if context.is_on_guest else 1
    depth = json.loads(Path("job.json").read_text())["depth"]
    frame = pd.read_parquet(f"owner{rank}.parquet")
    frame["sample_id"] = frame["id"]
    label = {"label_name": "y"} if context.is_on_guest else {}
    data = PandasReader(sample_id_name="sample_id", match_id_name="id", **label).to_frame(
        context, frame
    )
    context.cipher.set_phe(context.device, {"kind": "paillier", "key_length": 2048})
    kind = HeteroSecureBoostGuest if context.is_on_guest else HeteroSecureBoostHost
    start = time.perf_counter()
    cpu_start = cpu_seconds()
    kind(num_trees=1, max_depth=depth, max_bin=32).fit(context, data)
    timing = {"fit": time.perf_counter() - start, "cpu": cpu_seconds() - cpu_start}
    Path(f"timing-{rank}.json").write_text(json.dumps(timing))


if __name__ == "__main__":
    sys.argv += ["--parties", "guest:1", "host:2", "--log_level", "ERROR", "--data_dir", "data"]
    launch(party)
