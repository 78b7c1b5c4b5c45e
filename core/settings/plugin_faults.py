"""Saying where in a plug-in's code an error arose.

A party's process reports an error in one line, without its traceback. So the methods through which
vertree calls a plug-in are wrapped, and turn any other error than vertree's into one with a place.
"""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import isfunction
from traceback import walk_tb
from typing import Any

from vertree.core.errors import VertreeError


def with_place(error: BaseException, package: str) -> str:
    """Describe an error, with the last file and line of this `package` that it passed through."""
    places = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in walk_tb(error.__traceback__)
        if _is_within(frame.f_globals.get("__name__", ""), package)
    ]
    if isinstance(error, SyntaxError) and error.filename:  # That file never ran, and has no frame.
        return f"{type(error).__name__}({error.msg!r}) at {error.filename}, line {error.lineno}"
    return repr(error) + (places[-1] if places else "")


def place_errors_of(package: str) -> None:
    """Wrap each method or property with which a loaded class of `package` overrides vertree's."""
    for plugin_class in _classes_in(package):
        bases = (base for base in plugin_class.__mro__ if _is_within(base.__module__, "vertree"))
        overridable = {name for base in bases for name in vars(base)}
        for name in overridable & vars(plugin_class).keys():
            member = vars(plugin_class)[name]
            if isfunction(member):
                setattr(plugin_class, name, _placing(member, package))
            elif isinstance(member, property) and member.fget:
                setattr(plugin_class, name, member.getter(_placing(member.fget, package)))


def _placing(method: Callable[..., Any], package: str) -> Callable[..., Any]:
    if getattr(method, "places_errors", False):  # One package may register several objects.
        return method

    @wraps(method)
    def placing(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except VertreeError:
            raise
        except Exception as error:
            raise VertreeError(
                f"the plug-in {package} raised {with_place(error, package)}"
            ) from error

    vars(placing)["places_errors"] = True
    return placing


def _classes_in(package: str) -> Iterator[type]:
    for name, module in list(sys.modules.items()):
        if _is_within(name, package):
            for member in list(vars(module).values()):
                if isinstance(member, type) and member.__module__ == name:
                    yield member


def _is_within(module: str, package: str) -> bool:
    return module.partition(".")[0] == package
