"""The decision tree or boosted trees of a pooled table, grown without pooling it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vertree.core.system.version import VERSION

if TYPE_CHECKING:
    from vertree.core.errors import InputError, VertreeError, VertreeWarning
    from vertree.scenarios.audit.interface import audit
    from vertree.scenarios.data.dealing import deal
    from vertree.scenarios.estimators.boosting import (
        VerticalBoostingClassifier,
        VerticalBoostingRegressor,
    )
    from vertree.scenarios.estimators.trees import VerticalTreeClassifier, VerticalTreeRegressor
    from vertree.scenarios.interface import compare, load, match, profile, run
    from vertree.scenarios.results import Result

__version__ = VERSION
__all__ = [
    "InputError",
    "Result",
    "VerticalBoostingClassifier",
    "VerticalBoostingRegressor",
    "VerticalTreeClassifier",
    "VerticalTreeRegressor",
    "VertreeError",
    "VertreeWarning",
    "audit",
    "compare",
    "deal",
    "load",
    "match",
    "profile",
    "run",
]

# Imported on first use, because an owner's process has no need of scikit-learn.
_HOMES = {
    "InputError": "core.errors",
    "Result": "scenarios.results",
    "VerticalBoostingClassifier": "scenarios.estimators.boosting",
    "VerticalBoostingRegressor": "scenarios.estimators.boosting",
    "VerticalTreeClassifier": "scenarios.estimators.trees",
    "VerticalTreeRegressor": "scenarios.estimators.trees",
    "VertreeError": "core.errors",
    "VertreeWarning": "core.errors",
    "audit": "scenarios.audit.interface",
    "compare": "scenarios.interface",
    "deal": "scenarios.data.dealing",
    "load": "scenarios.interface",
    "match": "scenarios.interface",
    "profile": "scenarios.interface",
    "run": "scenarios.interface",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vertree' has no attribute {name!r}")
    return getattr(import_module(f"vertree.{_HOMES[name]}"), name)
