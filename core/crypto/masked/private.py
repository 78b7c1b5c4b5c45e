"""Values that only one party has, in a program that all three run.

Such a value has the type `AtLabelOwner[T]` or `AtCoordinator[T]`. At the other parties it is empty,
and the steps that are mapped over it are skipped. So mypy refuses a program that takes it for
public, or that combines two parties' values without masking them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar, overload


class Seat(StrEnum):
    """The coordinator is evaluator 0, and the only one with a line to each of the others."""

    DEALER = "the label owner"
    COORDINATOR = "the coordinator"
    PARTNER = "the first other owner"


class Audience:
    """Whoever may know a value. The subclasses serve as types, and have no instances."""


class AllThree(Audience):
    """What all three know may steer the program."""


class Holder(Audience):
    """One party that has data of its own in the program."""

    seat: ClassVar[Seat]


class LabelOwner(Holder):
    """It has the labels. As it is also the dealer, it can mask them without a trip."""

    seat = Seat.DEALER


class Coordinator(Holder):
    """It has the matches and the model in numbers."""

    seat = Seat.COORDINATOR


H = TypeVar("H", bound=Holder)
Who = TypeVar("Who", bound=Audience)
T_co = TypeVar("T_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
R = TypeVar("R")


@dataclass(frozen=True)
class Disclosure(Generic[Who]):
    """Something that a party is meant to learn. Whatever else it receives is uniform."""

    name: str
    to: type[Who]


@dataclass(frozen=True, repr=False)
class Private(Generic[H, T_co]):
    """A value at its holder, and a placeholder for it at the other parties."""

    holder: type[H]
    _contents: tuple[T_co, ...]

    @staticmethod
    def here(holder: type[H], value: R) -> "Private[H, R]":
        """Wrap a value at the party that has it."""
        return Private(holder, (value,))

    @staticmethod
    def elsewhere(holder: type[H]) -> "Private[H, Any]":
        """Stand in for a value that another party has."""
        return Private(holder, ())

    @staticmethod
    def unless_none(holder: type[H], value: R | None) -> "Private[H, R]":
        """Wrap a value that is None at every party but its holder."""
        return Private(holder, () if value is None else (value,))

    @property
    def is_here(self) -> bool:
        """Whether this party is the holder."""
        return bool(self._contents)

    @property
    def value(self) -> T_co:
        """The value itself, for code that only its holder runs."""
        if not self._contents:
            raise LookupError(f"only {self.holder.seat} has this value")
        return self._contents[0]

    @overload
    def map(self, step: Callable[[T_co], R], /) -> "Private[H, R]": ...
    @overload
    def map(self, step: Callable[[T_co, A], R], a: "Private[H, A]", /) -> "Private[H, R]": ...
    @overload
    def map(
        self, step: Callable[[T_co, A, B], R], a: "Private[H, A]", b: "Private[H, B]", /
    ) -> "Private[H, R]": ...
    @overload
    def map(
        self,
        step: Callable[[T_co, A, B, C], R],
        a: "Private[H, A]",
        b: "Private[H, B]",
        c: "Private[H, C]",
        /,
    ) -> "Private[H, R]": ...
    def map(self, step: Callable[..., R], /, *others: "Private[H, Any]") -> "Private[H, R]":
        """Have the holder apply `step` to this value and any others of its own, in the clear."""
        if not self._contents:
            return Private(self.holder, ())
        return Private(self.holder, (step(self.value, *(other.value for other in others)),))


AtLabelOwner: TypeAlias = Private[LabelOwner, T_co]
AtCoordinator: TypeAlias = Private[Coordinator, T_co]


def gathered(values: Sequence[Private[H, R]]) -> Private[H, list[R]]:
    """Turn one or more values of one holder into that holder's list of them."""
    return values[0].map(lambda _: [private.value for private in values])
