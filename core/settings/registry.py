"""Finding protocols, learners and attacks by name: vertree's own, and other packages'."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from vertree.core.errors import InputError, quoted, suggestion

T = TypeVar("T")


class Registry(Generic[T]):
    """The objects of one kind. Each is imported when it is first asked for, and a plug-in checked.

    A name that is not registered is an `InputError`, so no caller needs a default case.
    """

    def __init__(self, kind: str, base: str, builtin: Mapping[str, str]) -> None:
        """Register vertree's `builtin` objects of one `kind`, by name.

        `base` and the values of `builtin` are `module:name`, as an entry point is written.

        Other packages register instances or subclasses of `base` in the group `vertree.{kind}s`.
        """
        self.kind = kind
        self.builtin = builtin
        self._base = base
        self._loaded: dict[str, T] = {}

    @property
    def names(self) -> list[str]:
        """Return the names of vertree's objects, and then the plug-ins' alphabetically."""
        return [*self.builtin, *sorted(self._plugins.keys() - self.builtin.keys())]

    def path(self, name: str) -> str:
        """Return the object's `module:name`. A plug-in cannot replace a built-in."""
        if name in self.builtin:
            return self.builtin[name]
        if name not in self._plugins:
            hint = suggestion(name, self.names)
            raise InputError(f"there is no {self.kind} {quoted(name)}; {hint}")
        first, *others = sorted(self._plugins[name])
        if others:
            raise InputError(f"{first} and {others[0]} both claim to be the {self.kind} {name}")
        return first

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def _load(self, name: str) -> T:
        path = self.path(name)
        return cast(T, resolve_name(path) if name in self.builtin else self._plugin(name, path))

    def _plugin(self, name: str, path: str) -> object:
        """Import and check another package's object, or raise an `InputError` that says why not."""
        from vertree.core.settings.plugin_checks import first_flaw
        from vertree.core.settings.plugin_faults import place_errors_of, with_place

        package = path.partition(":")[0].partition(".")[0]
        base = resolve_name(self._base)
        try:
            found = resolve_name(path)
            if issubclass(found if isinstance(found, type) else type(found), base):
                flaw = first_flaw(self.kind, found)
            else:
                flaw = f"{path} is not a vertree.plugins.{self.kind.title()}"
        except (Exception, SystemExit) as error:
            flaw = with_place(error, package)
        if flaw:
            raise InputError(f"cannot load the {self.kind} {name} from {path}: {flaw}")
        place_errors_of(package)
        return found

    @cached_property
    def _plugins(self) -> dict[str, set[str]]:
        from importlib.metadata import entry_points

        paths = defaultdict(set)
        for entry in entry_points(group=f"vertree.{self.kind}s"):
            paths[entry.name].add(entry.value)
        return dict(paths)
