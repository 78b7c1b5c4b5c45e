import numpy as np
import pytest

from support.tables import numbers, settings_of, setups
from vertree.core.protocols import chunks
from vertree.scenarios.local.in_memory import in_memory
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
