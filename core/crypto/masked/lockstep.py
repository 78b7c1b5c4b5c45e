"""Running several programs side by side at one party, so that they take their trips together.

Each program is written as if it were alone. It runs on a greenlet until it reaches a step that
can be shared, and there waits for the others. The order in which the programs run follows from
their steps alone. So it is the same at all three parties, whose streams of masks stay aligned.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class _Request:
    step: Callable[[list[Any]], list[Any]]
    argument: Any
    is_trip: bool


class Lockstep:
    """One party's scheduler."""

    def __init__(self) -> None:
        self._scheduler: greenlet | None = None

    def together(self, step: Callable[[list[A]], list[R]], argument: A, is_trip: bool = False) -> R:
        """Take a step with every other program that is about to take the same one.

        `step` gets all their arguments, and returns a result for each. All three parties must make
        this call at the same point. A trip waits until no program has anything else left to do.
        """
        if self._scheduler is None:
            return step([argument])[0]
        result: R = self._scheduler.switch(_Request(step, argument, is_trip))
        return result

    def run(self, programs: Sequence[Callable[[], R]]) -> list[R]:
        """Run the programs to their ends, and return their results. The first error ends all."""
        if len(programs) == 1:
            return [programs[0]()]
        assert self._scheduler is None, "programs that run side by side cannot start further ones"
        self._scheduler = getcurrent()
        try:
            return _take_turns([greenlet(program) for program in programs])
        finally:
            self._scheduler = None


def _take_turns(programs: Sequence[greenlet]) -> list[Any]:
    # A program yields a request whenever it waits, and its result when it ends.
    latest = {program: program.switch() for program in programs}
    while waiting := [program for program in programs if not program.dead]:
        step = min((latest[program] for program in waiting), key=lambda ask: ask.is_trip).step
        takers = [program for program in waiting if latest[program].step == step]
        results = step([latest[program].argument for program in takers])
        for program, result in zip(takers, results, strict=True):
            latest[program] = program.switch(result)
    return list(latest.values())
