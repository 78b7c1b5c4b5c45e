"""What a command loads is most of what a small job costs."""

import os

import pytest

from support import vertree

SCENARIO = """
tree = { learner = "boost", trees = 1, max_depth = 1 }
owners.bank = { data = "bank.csv", id = "id", label = "late", hold_out = { day = ">= 150" } }
owners.shop = { data = "shop.csv", id = "id" }
"""


@pytest.mark.wide
def test_no_process_of_a_training_imports_pandas(tmp_path):
    """Several of Arrow's calls import it unasked, which costs each party a third of a second."""
    bank = [f"c{row},{row},{'yes' if row % 3 else 'no'}" for row in range(200)]
    shop = [f"c{row},{row % 6}" for row in range(200)]
    (tmp_path / "bank.csv").write_text("\n".join(["id,day,late", *bank]))
    (tmp_path / "shop.csv").write_text("\n".join(["id,visits", *shop]))
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    listing_imports = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = vertree("run", "scenario.toml", "--out", "model", cwd=tmp_path, env=listing_imports)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "vertree.parties.owner" in imported
    assert "pandas" not in imported
