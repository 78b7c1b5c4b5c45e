"""XGBoost trains on train.parquet, and predicts test.parquet. accuracy.py runs this."""

import json
import sys

import numpy as np
import pandas as pd
import xgboost


def matrix(table: pd.DataFrame, train: pd.DataFrame) -> xgboost.DMatrix:
    """A column named exposure is no feature. Its rows start at the training rows' rate."""
    start = None
    if "exposure" in table:
        start = np.log(table["exposure"] * train["y"].sum() / train["exposure"].sum())
    values = table.drop(columns=["y", "exposure"], errors="ignore")
    return xgboost.DMatrix(values, table["y"], base_margin=start, enable_categorical=True)


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    trees = settings.pop("trees")
    train, test = map(pd.read_parquet, ("train.parquet", "test.parquet"))
    model = xgboost.train(settings, matrix(train, train), trees)
    np.save("xgboost.npy", model.predict(matrix(test, train)))
