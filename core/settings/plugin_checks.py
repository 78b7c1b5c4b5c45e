"""What a plug-in must declare, checked when it is loaded so that no job fails halfway for it.

The classes that a plug-in builds on lie in higher layers, so they are named here by their paths.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from inspect import isabstract
from pkgutil import resolve_name
from typing import Any, get_args

_OPTIONS = "vertree.core.settings.options:Options"
_ROLE = "vertree.core.protocols.protocol:Role"
_CRITERION = "vertree.core.settings.training:CriterionName"
_HALVES = {
    "owner_half": "vertree.parties.half:OwnerHalf",
    "coordinator_half": "vertree.coordinator.half:CoordinatorHalf",
}


def first_flaw(kind: str, plugin: Any) -> str | None:
    """Say what is wrong with a protocol, a learner or an attack, or return None if nothing is."""
    return next(_FLAWS_BY_KIND[kind](plugin), None)


def _flaws_of_attack(attack: Any) -> Iterator[str]:
    yield from _flaws_of_class(attack, "it")
    yield from _unknown("role", [getattr(attack, "role", None)], _ROLE)
    if not isinstance(getattr(attack, "aim", None), str):
        yield "its aim must be a text that says what it tries to learn"
    yield from _flaws_of_options(attack.options)


def _flaws_of_learner(learner: Any) -> Iterator[str]:
    yield from _flaws_of_class(learner, "it")
    if not isinstance(learner.criteria, tuple | list):
        yield "its criteria must be a tuple of names"
    yield from _unknown("criteria", learner.criteria, _CRITERION)
    yield from _flaws_of_options(learner.options)


def _flaws_of_protocol(protocol: Any) -> Iterator[str]:
    if isinstance(protocol, type):
        yield "it must be an instance of Protocol, and not a class"
    if protocol.has_own_jobs:
        yield "has_own_jobs is not for plug-ins"
    for name, path in _HALVES.items():
        half = getattr(protocol, name)
        half = resolve_name(half) if isinstance(half, str) else half
        base = resolve_name(path)
        if not (isinstance(half, type) and issubclass(half, base)):
            yield f"its {name} must be a subclass of {base.__name__}"
        yield from _flaws_of_class(half, f"its {name}")
    for name in ("seen_by_role", "discloses"):
        texts = getattr(protocol, name)
        is_mapping = isinstance(texts, Mapping)
        if not (is_mapping and all(isinstance(text, str) for text in [*texts, *texts.values()])):
            yield f"its {name} must be a dict from names to texts"
    yield from _unknown("seen_by_role", protocol.seen_by_role, _ROLE)
    yield from _unknown("may_coordinate", protocol.may_coordinate, _ROLE)
    for name in ("objection", "machinery"):
        if not callable(getattr(protocol, name)):
            yield f"its {name} must be a function"
    yield from _flaws_of_options(protocol.options)
    for name in sorted(protocol.exact_with.keys() - protocol.options.model_fields.keys()):
        yield f"its exact_with names {name}, which is not one of its options"


def _flaws_of_class(plugin_class: Any, subject: str) -> Iterator[str]:
    if not isinstance(plugin_class, type):
        yield f"{subject} must be a class, and not an instance"
    if isabstract(plugin_class):
        yield f"{subject} must define {', '.join(sorted(plugin_class.__abstractmethods__))}"


def _flaws_of_options(options: Any) -> Iterator[str]:
    if not (isinstance(options, type) and issubclass(options, resolve_name(_OPTIONS))):
        yield "its options must be a subclass of Options"
    for name, field in options.model_fields.items():
        if field.is_required():
            yield f"its option {name} needs a default"


def _unknown(attribute: str, given: Collection[Any], literal: str) -> Iterator[str]:
    """Yield a flaw for each `given` value that the `Literal` at this path does not list."""
    known = get_args(resolve_name(literal))
    for value in given:
        if value not in known:
            found = "is not set" if value is None else f"cannot be {value!r}"
            yield f"its {attribute} {found}; choose from {', '.join(map(repr, known))}"


_FLAWS_BY_KIND: dict[str, Callable[[Any], Iterator[str]]] = {
    "attack": _flaws_of_attack,
    "learner": _flaws_of_learner,
    "protocol": _flaws_of_protocol,
}
"""Only the first flaw is drawn from each, so a later check may rely on the earlier ones."""
