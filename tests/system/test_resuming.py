"""Local trainings that are interrupted, paused or out of room, and `--resume`."""

import errno
import json
import os
import resource
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from support import VERTREE, one_line_error, sweep, vertree_json, wide
from support.interruptions import rounds_grown
from support.tables import assert_same, settings_of
from vertree.core.errors import InputError, VertreeError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.folders import CHECKPOINTS
from vertree.scenarios import results, train
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup

SMALL = {"learner": "boost", "trees": 7, "max_depth": 2, "max_bins": 6, "learning_rate": 0.5}


def people(label="two classes"):
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(1300, 3)), columns=["debt", "income", "late"])
    codes = random.integers(12, size=len(table))
    signal = table["debt"] - table["income"] + table["late"] + codes % 3
    signal += random.normal(0, 1.5, len(table))
    labels = {
        "number": signal,
        "count": random.poisson(np.exp(signal / 4)),
        "two classes": np.where(signal > 1, "bad", "good"),
        "three classes": np.array(["good", "bad", "fair"])[np.searchsorted([0, 2], signal)],
    }
    weights = random.choice([0.2, 1, 5], len(table))
    codes = [f"c{code}" for code in codes]
    return table.assign(id=range(len(table)), y=labels[label], w=weights, code=codes)


def owners_of(table, monotone=None, **label):
    """Few of the shop's rows match, so its numbers are regrouped as well as its codes."""
    bank = table[["id", "y", "debt", *(["w"] if "w" in label.values() else [])]][:300]
    shop = table[["id", "income", "late", "code"]][60:]
    return [
        OwnerSetup(
            name="bank", data=pa.table(bank), reading=ReadSettings(id="id", label="y", **label)
        ),
        OwnerSetup(
            name="shop", data=pa.table(shop), reading=ReadSettings(id="id", monotone=monotone or {})
        ),
    ]


def run(out, owners=None, resume=False, overwrite=False, **settings):
    owners = owners or owners_of(people())
    return train.train_into(
        out, settings_of(**SMALL | settings), owners, overwrite, resume, in_memory
    )


def figures(result):
    return {key: value for key, value in result.as_json().items() if key not in ("cost", "job")}


SAMPLED = {"test_fraction": 0.25, "subsample": 0.6, "colsample": 0.7, "early_stopping": 6}
RICH = {"weight": "w", "positive": "bad", "monotone": {"income": "falling"}}
CASES = {
    "most things": ("two classes", RICH, SAMPLED, [6]),
    "everything": (
        "two classes",
        RICH,
        SAMPLED | {"folds": 2, "trees": 12},
        [7, 10],
    ),
    "classes": ("three classes", {}, {"test_fraction": 0.25}, [6]),
    "number": ("number", {"weight": "w"}, {"test_fraction": 0.25, "join": "left"}, [5]),
    "counts": ("count", {"exposure": "w"}, {"test_fraction": 0.25, "loss": "poisson"}, [6]),
    "sample": ("two classes", {}, {"test_fraction": 0.25, "sample_rows": 250}, [5]),
    "before any is saved": ("two classes", {}, {}, [0, 4]),
    "past its best": (
        "two classes",
        {},
        {"trees": 30, "early_stopping": 9, "learning_rate": 1},
        [6, 10],
    ),
    "some folds over": ("number", {}, {"trees": 30, "early_stopping": 3, "folds": 4}, [7]),
    **{
        f"round {stop}": ("two classes", {}, {"trees": 11, "folds": 2}, [stop])
        for stop in range(11)
    },
}


@pytest.mark.parametrize("case", sweep(CASES, quick=["most things"]))
def test_a_resumed_job_gives_the_uninterrupted_jobs_result(tmp_path, case):
    label, reading, settings, stops = CASES[case]
    owners = owners_of(people(label), **reading)
    with rounds_grown() as needed:
        whole = run(None, owners, **settings)
    done = defaultdict(set)
    for stop in [*stops, None]:
        with rounds_grown(stop) as grown:
            resumed = run(tmp_path, owners, resume=stop != stops[0], **settings)
        for model, numbers in grown.items():
            assert len(numbers & done[model]) <= 5
            done[model] |= numbers
    assert done == needed
    assert_same(resumed.model, whole.model)
    assert figures(resumed) == figures(whole)
    assert not (tmp_path / CHECKPOINTS).exists()


def test_only_the_same_job_is_resumed_and_a_plain_run_does_not_lose_it(tmp_path):
    with rounds_grown(stop_at=6):
        run(tmp_path)
    table = people()
    changed_cell = table.assign(late=table["late"].mask(table["id"] == 100, 0))
    for cause, changes in {
        "holds an interrupted job; carry on with vertree run --resume": {"resume": False},
        "cannot resume: max_depth was 2 and is now 3$": {"max_depth": 3},
        'learner was "boost" and is now "cart"': {"learner": "cart"},
        "shop's data has changed": {"owners": owners_of(changed_cell)},
        "bank's setting positive has changed": {"owners": owners_of(table, positive="bad")},
    }.items():
        with pytest.raises(InputError, match=cause):
            run(tmp_path, **{"resume": True} | changes)
    shuffled = [
        owner.model_copy(update={"data": owner.data.sort_by([("id", "descending")])})
        for owner in owners_of(table)
    ]
    with rounds_grown() as grown:
        resumed = run(tmp_path, shuffled, resume=True)
    assert [*grown.values()] == [{5, 6}]
    assert_same(resumed.model, train.fit_scenario(settings_of(**SMALL), owners_of(table)).model)
    with pytest.raises(InputError, match="holds a finished run"):
        run(tmp_path, resume=True)


def test_a_job_with_nothing_to_resume_starts_and_says_so(tmp_path):
    (note, *_) = run(tmp_path, resume=True, learner="cart", max_depth=1).notes
    assert note.startswith("only boosting under mpc keeps a checkpoint, so this job started")
    with pytest.raises(InputError, match="--resume needs the --out"):
        run(None, resume=True)


def test_a_refused_job_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="holds out none"):
        run(tmp_path / "out", test_fraction=1e-9)
    assert not [*tmp_path.iterdir()]


@pytest.mark.wide
def test_the_stored_sums_show_nothing(tmp_path):
    """The same sums, saved twice, share no number and fill their ring."""
    sums = []
    for out in (tmp_path / "first", tmp_path / "second"):
        with rounds_grown(stop_at=6):
            run(out, test_fraction=0.25)
        (path,) = out.glob(f"{CHECKPOINTS}/*/rounds/joint-*")
        by_rows = json.loads(path.read_text())["padded_sums"]
        sums.append(np.array([*by_rows["training"], *by_rows["held out"]]))
    assert (sums[0] != sums[1]).all() and np.median(np.abs(sums)) > 2**29


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_folder_without_room_is_found_before_training(tmp_path):
    out = tmp_path / "out"
    with rounds_grown() as grown, files_limited_to(500_000), pytest.raises(InputError) as caught:
        run(out)
    assert str(caught.value).startswith(f"cannot write to {out}: ")
    assert not grown and not [*tmp_path.iterdir()]


def test_a_disk_that_fills_at_the_end_costs_no_round(tmp_path, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(VertreeError) as caught:
        patch.setattr(results, "write_private", no_space)
        run(tmp_path)
    assert str(caught.value).startswith(f"cannot write to {tmp_path}: No space left on device; to")
    with rounds_grown() as grown:
        run(tmp_path, resume=True)
    assert not grown and (tmp_path / "result.json").exists()


LONG = ("--learner", "boost", "--trees", "40", "--max-depth", "2", "--test-fraction", "0.25")


@contextmanager
def running(folder, program=VERTREE):
    """Yield the launcher, parent, owners and coordinator of a run that has saved some rounds."""
    table = people()
    table[["id", "y", "debt"]].to_csv(folder / "bank.csv", index=False)
    table[["id", "income"]].to_csv(folder / "shop.csv", index=False)
    (folder / "scenario.toml").write_text(
        'owners.bank = { data = "bank.csv", id = "id", label = "y" }\n'
        'owners.shop = { data = "shop.csv", id = "id" }'
    )
    command = [*program, "run", folder / "scenario.toml", *LONG, "--out", folder / "out"]
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as launcher:
        while not any(folder.glob(f"out/{CHECKPOINTS}/*/rounds/*.json")):
            assert launcher.poll() is None, launcher.stderr.read()
            time.sleep(0.01)
        (parent,) = launcher.children()
        yield [launcher, parent, *sorted(parent.children(), key=lambda party: party.pid)]


@pytest.mark.parametrize(
    ("victim", "signal_number"),
    [wide(0, signal.SIGTERM), *(wide(victim, signal.SIGKILL) for victim in range(5))],
)
def test_a_run_of_which_any_process_is_killed_is_resumed(tmp_path, victim, signal_number):
    with running(tmp_path) as family:
        family[victim].send_signal(signal_number)
        errors = family[0].stderr.read()
    if (victim, signal_number) != (0, signal.SIGKILL):
        assert errors.splitlines()[-1].endswith("run the same command with --resume")
    arguments = (tmp_path / "scenario.toml", *LONG)
    assert "--resume" in one_line_error("run", *arguments, "--out", tmp_path / "out")
    resumed = vertree_json("run", *arguments, "--out", tmp_path / "out", "--resume")
    pooled = vertree_json("fit", *arguments)
    assert all(resumed[key] == pooled[key] for key in ("trees", "metrics", "assessment"))
    assert not [*tmp_path.glob("**/.*")]


@pytest.mark.wide
def test_a_pause_of_all_processes_does_not_end_a_job(tmp_path, monkeypatch):
    """Every process has short time-outs, and the pause outlasts them all."""
    (tmp_path / "sitecustomize.py").write_text(
        "from vertree.wire import timeouts\n"
        "timeouts.use(timeouts.Timeouts(heartbeat=0.25, patience=4, grace=0.5))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with running(tmp_path) as family:
        try:
            for process in reversed(family):
                process.suspend()
            time.sleep(5)
        finally:
            for process in family:
                process.resume()
        errors = family[0].stderr.read()
        assert family[0].wait() == 0, errors
