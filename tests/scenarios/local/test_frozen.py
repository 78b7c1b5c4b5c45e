import time

import psutil
import pytest

from support.tables import joint, random_table
from vertree.core.errors import VertreeError
from vertree.scenarios.local import launcher
from vertree.wire.timeouts import Timeouts


@pytest.mark.usefixtures("fresh_forkserver")
@pytest.mark.parametrize(
    ("victim", "name"), [(None, "the parties' parent"), (0, "owner1"), (2, "the coordinator")]
)
def test_a_party_frozen_at_start_up_is_named(monkeypatch, use_timeouts, victim, name):
    """The parent freezes at once, and a party just after its greeting."""
    use_timeouts(Timeouts(patience=0))
    monkeypatch.setattr(launcher, "_LAST_WORDS_SECONDS", 0.5)
    others, step = psutil.Process().children(), "one_from_each" if victim is None else "send"
    original = getattr(launcher._Family, step)

    def freeze_first(*arguments):
        (parent,) = set(psutil.Process().children()) - set(others)
        parties = sorted(parent.children(), key=lambda party: party.pid)
        (parent if victim is None else parties[victim]).suspend()
        return original(*arguments)

    monkeypatch.setattr(launcher._Family, step, freeze_first)
    start = time.monotonic()
    with pytest.raises(VertreeError, match=f"^{name} stopped answering"):
        joint(random_table(5, rows=100, columns=4), 2, launcher.as_processes)
    assert time.monotonic() - start < launcher._START_SECONDS
