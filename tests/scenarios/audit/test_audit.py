import numpy as np
import pytest

from support.tables import numbers, settings_of, setups
from vertree.coordinator.protocols import shuffle
from vertree.coordinator.protocols.shuffle import ShuffleCoordinator
from vertree.core.protocols.shuffle import pad_of
from vertree.core.tree.grower import Splitter
from vertree.parties.protocols import shuffle as owners_shuffle
from vertree.scenarios.audit.findings import audit


def audited(protocol, owners=3):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 12))
    labels = (values[:, 0] + values[:, 1] + values[:, 4] > 0) ^ (rng.random(5000) < 0.05)
    return audit(settings_of(protocol=protocol), setups(numbers(values, labels), owners))["parties"]


def gain(score):
    return score["attack"] - score["baseline"]


def test_plain_gives_every_label_away():
    assert audited("plain")["owner3"]["label_inference"]["attack"] == 1


def test_paillier_gives_much_away_through_node_membership():
    parties = audited("paillier")
    assert gain(parties["owner3"]["label_inference"]) >= 0.15
    exposed = parties["owner1"]["value_inference"]["most_exposed"]
    assert exposed["column"] == "x4" and gain(exposed) > 0.1


def test_shuffle_gives_nothing_away_but_the_model():
    parties = audited("shuffle")
    assert max(gain(parties[name]["label_inference"]) for name in ("owner2", "owner3")) <= 0.02
    assert gain(parties["owner1"]["value_inference"]["most_exposed"]) <= 0.02
    assert parties["owner2"]["own_splits"]["attack"] > 0.55


@pytest.mark.parametrize(
    ("protocol", "share"), [("plain", 0), ("paillier", 0.02), ("shuffle", 0.02)]
)
def test_count_tables_pin_down_a_row_that_is_alone_in_its_class(protocol, share):
    table = numbers(np.random.default_rng(0).normal(size=(100, 4)), [0, 1, *[2, 3] * 49])
    found = audit(settings_of(protocol=protocol, max_depth=1), setups(table, 2))
    assert found["parties"]["coordinator"]["pinned_rows"]["attack"] == share


@pytest.mark.parametrize(
    "broken",
    [np.zeros_like, lambda pad: pad[:1].repeat(len(pad), axis=0)],
    ids=["no pad", "one pad"],
)
def test_a_broken_shuffle_is_caught(broken, monkeypatch):
    for module in (shuffle, owners_shuffle):
        monkeypatch.setattr(module, "pad_of", lambda *given: broken(pad_of(*given)))
    parties = audited("shuffle", {"label": range(8), "mixer": range(8, 12)})
    assert gain(parties["mixer"]["label_inference"]) >= 0.15


def pinned(table, **settings):
    found = audit(settings_of(max_depth=1, min_leaf=1, **settings), setups(table, 2))
    return found["parties"]["coordinator"]["pinned_rows"]


@pytest.mark.parametrize(
    ("values", "learner"), [([0.0, 1.0], "cart"), (["p", "q"], "cart"), (list("pqrs"), "id3")]
)
def test_best_splits_pin_down_such_a_row_where_each_branch_is_one_bin(values, learner):
    cells = np.random.default_rng(0).choice(values, size=(100, 4))
    table = numbers(cells, [0, 1, *[2, 3] * 49])
    assert pinned(table, protocol="plain", learner=learner)["attack"] == 0.02


def test_a_splitter_that_the_audit_cannot_see_into_is_not_called_safe(monkeypatch):
    class Opaque(Splitter):
        def __init__(self, inner):
            self.decide, self.descend = inner.decide, inner.descend

        decide = descend = None

    splitter = ShuffleCoordinator.splitter
    monkeypatch.setattr(ShuffleCoordinator, "splitter", lambda *given: Opaque(splitter(*given)))
    assert pinned(numbers(np.arange(40).reshape(20, 2), [0, *[1] * 19])) is None
