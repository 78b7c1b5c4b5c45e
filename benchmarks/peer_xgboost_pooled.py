"""XGBoost trains on train.parquet, and predicts test.parquet. accuracy.py runs this."""

import json
import sys

import numpy as np
import pandas as pd
import xgboost


def matrix(path: str) -> xgboost.DMatrix:
    values = pd.read_parquet(path)
    labels = values.pop("y")
    return xgboost.DMatrix(values, labels, enable_categorical=True)


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    trees = settings.pop("trees")
    model = xgboost.train(settings, matrix("train.parquet"), trees)
    np.save("xgboost.npy", model.predict(matrix("test.parquet")))
