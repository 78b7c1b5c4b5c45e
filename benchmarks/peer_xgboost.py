"""One federated XGBoost tree over column-split data, unencrypted. peers.py runs this."""

import json
import multiprocessing
import os
import socket
import sys
import time
from pathlib import Path

import pandas as pd
import xgboost
import xgboost.federated

PORT = 9091
JOB = json.loads(Path("job.json").read_text())


def party(rank: int) -> None:
    values = pd.read_parquet(f"owner{rank}.parquet").drop(columns="id")
    labels = None if rank else values.pop("y")
    threads = max(1, len(os.sched_getaffinity(0)) // JOB["owners"])
    with xgboost.collective.CommunicatorContext(
        dmlc_communicator="federated",
        federated_server_address=f"127.0.0.1:{PORT}",
        federated_world_size=JOB["owners"],
        federated_rank=rank,
    ):
        by_column = xgboost.core.DataSplitMode.COL
        matrix = xgboost.DMatrix(values, labels, data_split_mode=by_column, nthread=threads)
        settings = {"max_depth": JOB["depth"], "max_bin": 32, "nthread": threads}
        start, cpu_start = time.perf_counter(), time.process_time()
        model = xgboost.train(settings | {"objective": "binary:logistic"}, matrix, 1)
        timing = {"fit": time.perf_counter() - start, "cpu": time.process_time() - cpu_start}
        assert model.get_dump()[0].count("leaf") > 2
    Path(f"timing-{rank}.json").write_text(json.dumps(timing))


def _is_refused() -> bool:
    with socket.socket() as probe:
        return bool(probe.connect_ex(("127.0.0.1", PORT)))


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    server = context.Process(
        target=xgboost.federated.run_federated_server,
        kwargs={"n_workers": JOB["owners"], "port": PORT},
        daemon=True,
    )
    server.start()
    while _is_refused():
        time.sleep(0.01)
    parties = [context.Process(target=party, args=(rank,)) for rank in range(JOB["owners"])]
    for process in parties:
        process.start()
    for process in parties:
        process.join()
    raise SystemExit(any(process.exitcode for process in parties))
