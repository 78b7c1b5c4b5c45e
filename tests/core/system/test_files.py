"""Output folders, when their writer is killed."""

import itertools
import os
import signal
import sys

import pytest

from support.tables import fit, random_table
from vertree.core.errors import InputError
from vertree.core.model.storage import RESULT_FILE, Model, load_model, load_part
from vertree.core.system.folders import new_folder

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link"}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def save(model, out, overwrite=True):
    with new_folder(out, overwrite, RESULT_FILE, stale=["*/model.json"]) as draft:
        model.save(draft)
        (draft / RESULT_FILE).write_text(model.coordinator.job)


def was_killed(action, step, signal_number):
    """Run `action` in a child that gets the signal before its `step`th change to the disk."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL, signal.SIGTERM)
        return status != 0
    steps = itertools.count()

    def kill_at_step(event, arguments):
        if event in CHANGES and next(steps) == step:
            signal.raise_signal(signal_number)

    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.addaudithook(kill_at_step)
        action()
        os._exit(0)
    except KeyboardInterrupt:
        os._exit(signal.SIGTERM)
    finally:
        os._exit(1)


@pytest.fixture(scope="module")
def models():
    old, new = (fit(random_table(seed, rows=60, columns=2), max_depth=1) for seed in (1, 2))
    return old, new


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.quick("9")
def test_a_kill_at_any_step_leaves_the_old_or_the_new_model(tmp_path, models, signal_number):
    old, new = models
    survivors = set()
    for step in itertools.count():
        out = tmp_path / str(step)
        save(old, out)
        Model(None, {"gone": next(iter(old.owners.values()))}).save(out)
        (out / "notes.txt").write_text("mine")
        if not was_killed(lambda out=out: save(new, out), step, signal_number):
            break
        found = load_model(out)
        assert found in (old, new)
        survivors.add(found.coordinator.job)
        if signal_number == signal.SIGTERM or (out / RESULT_FILE).exists():
            jobs = {load_part(path).job for path in out.glob("[!.]*/model.json")}
            assert jobs == {(out / RESULT_FILE).read_text()}
        with pytest.raises(InputError, match="already exists"):
            save(old, out, overwrite=False)
        assert load_model(out) == found and not list(out.glob(".*"))
        assert (out / "notes.txt").read_text() == "mine"
    assert len(survivors) == 2


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_runs_draft_blocks_nothing_and_is_removed(tmp_path, models, exists):
    out = tmp_path / "out"
    if exists:
        (out / ".draft-x1y2z3").mkdir(parents=True)

    def die_while_writing():
        with new_folder(out, False, RESULT_FILE):
            signal.raise_signal(signal.SIGKILL)

    assert was_killed(die_while_writing, None, None)
    assert list(tmp_path.rglob(".draft-vertree*"))
    save(models[0], out, overwrite=False)
    assert load_model(out) == models[0] and not list(tmp_path.rglob(".draft-vertree*"))


def test_a_live_runs_draft_is_left_alone(tmp_path, models):
    with new_folder(tmp_path, True, RESULT_FILE) as draft:
        (draft / RESULT_FILE).write_text("slower")
        save(models[0], tmp_path)
    assert (tmp_path / RESULT_FILE).read_text() == "slower"
