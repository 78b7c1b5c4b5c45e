import gc
import os
from fnmatch import fnmatchcase

import pytest
from hypothesis import HealthCheck, settings

# Its idle threads would spin in every process that the tests start.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("support")

from support import warm  # noqa: E402 (It loads numpy, and so must follow the two steps above.)
from vertree.scenarios.local import spawning  # noqa: E402
from vertree.wire import timeouts  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def warm_forkserver():
    """Spare each local job its imports. Yields the function that this replaces."""
    take_fresh = spawning.take
    with warm.parent() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv(warm.ADDRESS_VARIABLE, address)
        patch.setattr(spawning, "take", warm.take)
        yield take_fresh


@pytest.fixture
def fresh_forkserver(warm_forkserver, monkeypatch):
    """Start each local job's forkserver as a child of this process, as for a user."""
    monkeypatch.setattr(spawning, "take", warm_forkserver)


@pytest.fixture
def use_timeouts():
    """A function that sets this process's `Timeouts` until the test ends."""
    before = timeouts.in_use()
    yield timeouts.use
    timeouts.use(before)


def pytest_collection_finish():
    """Every library is loaded by now, and the collector need not search them again and again."""
    gc.freeze()


def pytest_itemcollected(item):
    """Mark as wide every case of a `quick` test that its patterns leave out."""
    quick = item.get_closest_marker("quick")
    if quick and not any(fnmatchcase(item.callspec.id, pattern) for pattern in quick.args):
        item.add_marker(pytest.mark.wide)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Spread out the tests that wait for time-outs, or one worker would end on them alone."""
    waiting = [test for test in items if "may_die_or_freeze" in test.name]
    items[:] = [test for test in items if "may_die_or_freeze" not in test.name]
    for number, test in enumerate(waiting):
        items.insert(number * len(items) // (len(waiting) + 1), test)
