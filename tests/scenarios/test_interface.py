import io

import numpy as np
import pandas as pd
import pytest

import vertree
from support import vertree as command

BANK = pd.DataFrame({"customer": range(100), "income": np.arange(100) % 7})
BANK["default"] = np.where(BANK.income + BANK.customer % 3 > 4, "yes", "no")
TELCO = pd.DataFrame({"calls": np.arange(80) % 3}).rename_axis("customer")


def scenario(telco=TELCO):
    bank = {"data": BANK, "id": "customer", "label": "default"}
    return {"owners": {"bank": bank, "telco": {"data": telco, "id": "customer"}}}


def test_frames_give_what_the_commands_give_for_files(tmp_path):
    with pytest.warns(vertree.VertreeWarning, match="left out 20 of 100 labelled rows"):
        result = vertree.run(scenario(), learner="boost", trees=2, max_depth=2)
    result.save(tmp_path / "m")
    with pytest.raises(vertree.InputError, match="overwrite"):
        result.save(tmp_path / "m")
    later = BANK[::-1]
    later.to_csv(tmp_path / "bank.csv", index=False)
    TELCO.to_csv(tmp_path / "telco.csv")
    model, data = vertree.load(tmp_path / "m"), {"bank": later, "telco": tmp_path / "telco.csv"}
    with pytest.warns(vertree.VertreeWarning):
        found = model.predict(data, probabilities=True, explain=True)
        again = model.evaluate(data)
    assert again["confusion"] == result.metrics["train"]["confusion"] and again["psi"] < 1e-4
    flags = "--data bank=bank.csv --data telco=telco.csv --probabilities --explain"
    printed = command("predict", "m", *flags.split(), cwd=tmp_path).stdout
    pd.testing.assert_frame_equal(found, pd.read_csv(io.StringIO(printed), dtype={"customer": str}))


@pytest.mark.parametrize(
    ("data", "message"),
    [(7, "give a DataFrame or a path"), (TELCO.assign(calls=[1, "a"] * 40), "calls")],
)
def test_data_that_is_no_table_is_named(data, message):
    with pytest.raises(vertree.InputError, match=f"telco's data .*{message}"):
        vertree.run(scenario(data))


def test_every_exported_name_can_be_imported():
    names = [name for name in vertree.__all__ if getattr(vertree, name).__name__ == name]
    assert names == vertree.__all__ and {"audit", "deal"} <= set(names)
