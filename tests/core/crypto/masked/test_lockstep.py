"""Programs that run side by side give what each gives alone, in the trips of the longest."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from support import ROOT, need
from support.three import SHOWN, run_three
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.private import (
    AllThree,
    Coordinator,
    Disclosure,
    LabelOwner,
    Private,
    Seat,
)
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.errors import RefusalError

FOR_ALL = Disclosure("whether to go on", AllThree)
FOR_THE_LABEL_OWNER = Disclosure("a result on the way", LabelOwner)


def squared_until_large(party, start, ring):
    """Its length depends on its secret, and it has each kind of step that makes a party wait."""
    value = Masked.from_label_owner(party, ring, (3,), party.only_at(LabelOwner, [start] * 3))
    while is_negative(value[:1] - 1000, 2**28).reveal_to_all(FOR_ALL)[0]:
        value = (value * value).masked()
        shown = value.reveal(FOR_THE_LABEL_OWNER)
        value = Masked.from_label_owner(party, ring, (3,), shown.map(lambda seen: seen + 1))
    return value.reveal(SHOWN)


def results_and_trips(starts):
    def program(party):
        rings = [WORD32, WORD64] * len(starts)
        programs = map(partial(partial, squared_until_large, party), starts, rings)
        return party.lockstep.run([*programs]), party.trips

    by_seat = run_three(program)
    assert len({trips for _, trips in by_seat.values()}) == 1
    results, trips = by_seat[Seat.COORDINATOR]
    return [int(result.value[0]) for result in results], trips


def test_programs_of_different_lengths_share_their_trips():
    results, trips = results_and_trips([2, 40, 2000, 6])
    assert results == [458330, 1601, 2000, 1370]
    assert trips == results_and_trips([2])[1] > results_and_trips([6])[1]


def test_an_error_in_one_program_ends_them_all_and_frees_the_party():
    def refuse():
        raise RefusalError("no")

    def program(party):
        with pytest.raises(RefusalError):
            party.lockstep.run([lambda: party.lockstep.together(list, 1), refuse])
        return squared_until_large(party, 40, WORD32)

    assert np.array_equal(run_three(program)[Seat.COORDINATOR].value, [1601] * 3)


def test_a_private_value_cannot_be_read_elsewhere():
    absent = Private.elsewhere(Coordinator).map(lambda value: 1 / 0)
    with pytest.raises(LookupError, match="only the coordinator has"):
        _ = absent.value


@pytest.mark.wide
def test_mypy_knows_which_party_has_a_value(tmp_path):
    need(subprocess.run([sys.executable, "-m", "mypy", "-V"]).returncode == 0, "mypy is absent")
    (tmp_path / "program.py").write_text(
        "from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner\n"
        "def program(label: AtLabelOwner[int], split: AtCoordinator[int]) -> None:\n"
        "    label.map(lambda a, b: a + b, label)\n"
        "    label.map(lambda a, b: a + b, split)\n"
        "    range(split)\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert {line.split(":")[1] for line in lines if ": error:" in line} == {"4", "5"}
