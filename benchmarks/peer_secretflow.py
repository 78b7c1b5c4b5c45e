"""Boosting in SecretFlow between two owners, by `sgb` or `ss-xgb`. peers.py runs this.

Each party is a process that runs the same program. After each tree it notes its CPU time and the
bytes that have crossed the loopback interface, both counted from when the data is loaded. If there
are test files, it then predicts them.
"""

import json
import multiprocessing
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import spu

spu.logging = spu.libspu.logging  # SecretFlow looks for it where an earlier build of spu had it.

import secretflow as sf  # noqa: E402
from secretflow.data import FedNdarray, PartitionWay  # noqa: E402
from secretflow.ml.boost.sgb_v import Sgb  # noqa: E402
from secretflow.ml.boost.ss_xgb_v import Xgb  # noqa: E402

LEARNER = sys.argv[1]
OWNERS = ["owner0", "owner1"]
PARTIES = OWNERS if LEARNER == "sgb" else [*OWNERS, "third"]
TIMEOUTS = {"recv_timeout_ms": 600_000, "http_timeout_ms": 600_000}
JOB = json.loads(Path("job.json").read_text())
SETTINGS = {
    "num_boost_round": JOB.get("trees", 4),
    "max_depth": JOB["depth"],
    "learning_rate": 0.2,
    "objective": "logistic",
    "reg_lambda": 10,
    "base_score": 0,
    "sketch_eps": 1 / 32,
}


def addresses(first_port: int) -> dict[str, dict[str, str]]:
    return {name: {"address": f"127.0.0.1:{first_port + at}"} for at, name in enumerate(PARTIES)}


def sgb() -> tuple[Any, dict[str, Any]]:
    """The learner under Okamoto-Uchiyama encryption, and its own settings."""
    config = {
        "sk_keeper": {"party": OWNERS[0]},
        "evaluators": [{"party": OWNERS[1]}],
        "mode": "PHEU",
        "he_parameters": {"schema": "ou", "key_pair": {"generate": {"bit_size": 2048}}},
        "encoding": {
            "cleartext_type": "DT_I32",
            "encoder": "IntegerEncoder",
            "encoder_args": {"scale": 1},
        },
    }
    return Sgb(sf.HEU(config, spu.FieldType.FM64)), {"first_tree_with_label_holder_feature": False}


def ss_xgb() -> tuple[Any, dict[str, Any]]:
    """The learner on three parties' shares, and its own settings."""
    cluster = {
        "nodes": [{"party": name, **address} for name, address in addresses(9200).items()],
        "runtime_config": {"protocol": "ABY3", "field": "FM64"},
    }
    return Xgb(sf.SPU(cluster, link_desc=TIMEOUTS)), {}


def read_values(owner: str) -> Any:
    return pd.read_parquet(f"{owner}.parquet").filter(like="x").to_numpy()


def read_labels(owner: str) -> Any:
    return pd.read_parquet(f"{owner}.parquet")["y"].to_numpy()


def load(reader: Any, owners: list[str]) -> FedNdarray:
    parts = {sf.PYU(owner): sf.PYU(owner)(reader)(owner) for owner in owners}
    sf.wait(list(parts.values()))
    return FedNdarray(parts, PartitionWay.VERTICAL)


def counters() -> dict[str, float]:
    return {
        "cpu": time.process_time(),
        "bytes": psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
    }


def party(name: str) -> None:
    sf.init(
        ray_mode=False,
        cross_silo_comm_backend="brpc_link",
        cross_silo_comm_options=TIMEOUTS,
        cluster_config={"parties": addresses(9100), "self_party": name},
    )
    values = load(read_values, OWNERS)
    labels = load(read_labels, OWNERS[:1])
    start = counters()
    marks = []

    def after_tree(*_: Any) -> None:
        marks.append({key: now - start[key] for key, now in counters().items()})

    learner, learner_settings = {"sgb": sgb, "ss-xgb": ss_xgb}[LEARNER]()
    model = learner.train(SETTINGS | learner_settings, values, labels, dump_function=after_tree)
    assert len(marks) == SETTINGS["num_boost_round"]
    Path(f"timing-{name}.json").write_text(json.dumps(marks))
    if Path(f"test-{OWNERS[0]}.parquet").exists():
        later = load(lambda owner: read_values(f"test-{owner}"), OWNERS)
        predictions = sf.reveal(model.predict(later))
        np.save(f"predictions-{name}.npy", np.ravel(predictions))
    sf.shutdown()


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    parties = [context.Process(target=party, args=(name,), daemon=True) for name in PARTIES]
    for process in parties:
        process.start()
    # The others would wait for a party that has failed. As daemons, they end with this process.
    while running := [process.sentinel for process in parties if process.is_alive()]:
        wait(running)
        if any(process.exitcode for process in parties):
            break
    raise SystemExit(any(process.exitcode for process in parties))
