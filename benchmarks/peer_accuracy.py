"""The AUC of each private learner on Credit Default, after 50 trees on 10,000 rows.

python benchmarks/peer_accuracy.py DATA_FOLDER

The other 20,000 rows are held out. SecretFlow's two learners take about five minutes each.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
from accuracy import TWO_CLASSES, by_vertree, by_xgboost, credit
from sklearn.metrics import roc_auc_score
from workload import print_row

TRAINING_ROWS = 10_000


def by_secretflow(folder: Path, learner: str) -> np.ndarray:
    (folder / "job.json").write_text(json.dumps({"trees": 50, "depth": 4}))
    peers.run_isolated("secretflow", "peer_secretflow.py", folder, learner)
    return np.load(folder / "predictions-owner0.npy")


def main(data: Path) -> None:
    table = credit(data).table.sample(frac=1, random_state=0).reset_index(drop=True)
    train, test = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
    is_hosts = table.columns.str.startswith("host_")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for rows, name, prefix in ((train, "train", ""), (test, "test", "test-")):
            rows.to_parquet(folder / f"{name}.parquet", index=False)
            for number, columns in enumerate((~is_hosts, is_hosts)):
                rows.loc[:, columns].to_parquet(folder / f"{prefix}owner{number}.parquet")
        learners = {
            "vertree": lambda: by_vertree(folder, TWO_CLASSES),
            "XGBoost": lambda: by_xgboost(folder, TWO_CLASSES, 256),
            "SGB": lambda: by_secretflow(folder, "sgb"),
            "SS-XGB": lambda: by_secretflow(folder, "ss-xgb"),
        }
        for name, predictions in learners.items():
            print_row(name, f"{roc_auc_score(test['y'], predictions()):.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
