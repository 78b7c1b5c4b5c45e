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


SLOW = (
    "may_die_or_freeze",
    "the_examples_run",
    "leaves_nothing_behind",
    "scikit_learns_own_checks",
)


def pytest_collection_modifyitems(items):
    """Give each worker some slow tests early, or one would end on them alone."""
    slow = [item for item in items if any(name in item.name for name in SLOW)]
    rest = [item for item in items if item not in slow]
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    share = len(items) // workers
    # Each worker starts on one stretch of the list, and others steal from its end.
    places = (number % workers * share + 20 * (number // workers) for number in range(len(slow)))
    for place, item in sorted(zip(places, slow, strict=True), key=lambda pair: pair[0]):
        rest.insert(place, item)
    items[:] = rest
