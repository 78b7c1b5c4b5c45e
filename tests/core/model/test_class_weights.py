"""A model knows that it was trained with class weights, from either part that could tell."""

import pytest

from support import ROOT
from support.tables import fit, joint, table_of, weighted
from vertree.core.model.storage import load_model
from vertree.core.render.summary import summary

TABLE = table_of(list("aaab") * 15, x=[at % 7 for at in range(60)], z=[1, 2, 3] * 20)
LEARNERS = [{"max_depth": 1}, {"learner": "boost", "trees": 2, "max_depth": 1}]


@pytest.mark.parametrize("protocol", ["plain", "mpc"])
@pytest.mark.parametrize("learner", LEARNERS, ids=["tree", "boost"])
@pytest.mark.parametrize("class_weight", ["none", "balanced", {"b": 4}], ids=str)
def test_either_part_tells(tmp_path, protocol, learner, class_weight):
    joint(TABLE, protocol=protocol, class_weight=class_weight, **learner).model.save(tmp_path)
    is_weighted = class_weight != "none"
    for folder in (tmp_path, tmp_path / "coordinator", tmp_path / "owner1"):
        model = load_model(folder)
        assert model.has_weighted_classes is is_weighted
        assert summary(model).get("weighted_probabilities", False) is is_weighted


@pytest.mark.parametrize("learner", LEARNERS, ids=["tree", "boost"])
def test_row_weights_are_not_class_weights(learner):
    assert not fit(weighted(TABLE), **learner).has_weighted_classes
    assert fit(weighted(TABLE), class_weight="balanced", **learner).has_weighted_classes


@pytest.mark.parametrize(
    ("name", "is_weighted"), [("multiway", True), ("binary", False), ("regression", False)]
)
def test_format_1_tells_by_its_weights(name, is_weighted):
    model = load_model(ROOT / "tests" / "stored" / "format-1" / name / "model")
    assert model.has_weighted_classes is is_weighted
