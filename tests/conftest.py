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
