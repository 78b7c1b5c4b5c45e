import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Its idle threads would spin in every process that the tests start.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Every library is loaded by now, and the collector need not search them again and again."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Spread out the tests that wait for time-outs, or one worker would end on them alone."""
    waiting = [item for item in items if "may_die_or_freeze" in item.name]
    items[:] = [item for item in items if "may_die_or_freeze" not in item.name]
    for number, item in enumerate(waiting):
        items.insert(number * len(items) // (len(waiting) + 1), item)
