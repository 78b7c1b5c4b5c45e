"""Settings that belong to one protocol or learner, and stand beside those that all share."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, ClassVar, Self, cast

from pydantic import ConfigDict, ValidationError, model_validator

from vertree.core.errors import InputError
from vertree.core.settings.base import Settings, first_fault
from vertree.core.settings.registry import Registry


class Options(Settings):
    """Subclass this with a pydantic field for each option, and a default for every field."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return these options with the values that `settings` give them."""
        given = settings.model_extra or {}
        return cls(**{key: given[key] for key in given.keys() & cls.model_fields.keys()})


class Extensible(Settings):
    """Settings that choose from a registry, and also take the options of what is registered.

    An option of something that is not chosen is checked and kept, but has no effect. So one file
    can serve several protocols.
    """

    model_config = ConfigDict(extra="allow")
    registry: ClassVar[Registry[Any]]

    @classmethod
    def takers_of(cls, key: str) -> list[str]:
        """Return the names of the registered objects that have this option."""
        return [name for name in cls.registry.names if key in cls._options_of(name).model_fields]

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return the shared settings, and then every registered option."""
        options = (cls._options_of(name).model_fields for name in cls.registry.names)
        return [*cls.model_fields, *chain(*options)]

    @property
    def options(self) -> Options:
        """Return the options of the chosen protocol or learner, with defaults for those not set."""
        return self._options_of(self._chosen).of(self)

    @property
    def _chosen(self) -> str:
        return str(getattr(self, self.registry.kind))

    @classmethod
    def _options_of(cls, name: str) -> type[Options]:
        """Return the class of the options that the object `name` takes.

        A plug-in that does not load has none, so that it does not get in the others' way.
        """
        try:
            return cast(type[Options], cls.registry[name].options)
        except InputError:
            return Options

    @model_validator(mode="before")
    @classmethod
    def _load_what_is_chosen(cls, values: Any) -> Any:
        """Load the chosen object first, so that a broken plug-in is blamed and not its options."""
        if isinstance(values, Mapping) and isinstance(name := values.get(cls.registry.kind), str):
            cls.registry[name]
        return values

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        chosen = self.registry[self._chosen].options
        if taken := chosen.model_fields.keys() & type(self).model_fields.keys():
            raise ValueError(f"{self._chosen} has an option {min(taken)}, which is vertree's own")
        given = self.model_extra or {}
        others = {self.takers_of(key)[0] for key in given if key not in chosen.model_fields}
        for kind in (*map(self._options_of, sorted(others)), chosen):
            try:
                checked = kind.of(self)
            except ValidationError as error:
                raise ValueError(first_fault(error)) from None
            given.update(checked.model_dump(mode="json", exclude_unset=True))
        return self
