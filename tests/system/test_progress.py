import numpy as np
import pytest

from support.tables import files_of, numbers, settings_of, setups
from vertree.core.model.predictions import Question
from vertree.core.protocols import chunks
from vertree.core.protocols.mpc import sizes
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.train import train


@pytest.mark.parametrize("learner", [{}, {"learner": "boost", "trees": 1}])
def test_sorting_rows_into_leaves_shows_progress(monkeypatch, learner):
    monkeypatch.setattr(chunks, "rows_at_once", lambda leaves: 25)
    values, said = np.random.default_rng(0).normal(size=(400, 4)), []
    table = numbers(values, values.sum(axis=1) > 0)
    settings = settings_of(protocol="plain", test_fraction=0.25, max_depth=2, **learner)
    train(settings, setups(table, 2), in_memory, progress=said.append)
    shown = [int(text[:-1].split()[-1]) for text in said if text.startswith("sorting")]
    assert len(set(shown)) >= 3 and max(shown) < 100


@pytest.mark.parametrize("use", [predict, evaluate])
@pytest.mark.parametrize("protocol", ["plain", "mpc"])
def test_so_does_using_a_model(monkeypatch, protocol, use):
    values, said = np.random.default_rng(0).normal(size=(400, 4)), []
    table = numbers(values, values.sum(axis=1) > 0)
    model = train(settings_of(protocol=protocol, max_depth=2), setups(table, 2), in_memory).model
    monkeypatch.setattr(chunks, "rows_at_once", lambda leaves: 25)
    monkeypatch.setattr(sizes, "ELEMENTS_AT_ONCE", 1000)
    use(model, files_of(table, 2), Question(), backend=in_memory, progress=said.append)
    assert len({text for text in said if text.startswith("sorting 400 rows")}) >= 3
