"""Memory and CPU limits, read from a stand-in for /sys/fs/cgroup."""

import os

import psutil
import pytest

from support.tables import random_table
from vertree.core.errors import RefusalError
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.toml import load
from vertree.core.system import cgroups, memory
from vertree.core.system.threads import usable_cores
from vertree.scenarios.data.split import blocks, cut, write_scenario
from vertree.scenarios.scenario import Scenario
from vertree.scenarios.train import setups_of, train

V1 = {
    "memory/{}memory.limit_in_bytes": "7000",
    "memory/{}memory.usage_in_bytes": "6000",
    "memory/{}memory.stat": "rss 1\ntotal_active_file 500\ntotal_inactive_file 1500",
    "cpu/{}cpu.cfs_quota_us": "250000",
    "cpu/{}cpu.cfs_period_us": "100000",
}
V2 = {
    "{}memory.max": "7000",
    "{}memory.current": "6000",
    "{}memory.stat": "anon 4000\nactive_file 500\ninactive_file 1500",
    "{}cpu.max": "250000 100000",
}
UNLIMITED = {
    "memory/a/b/memory.limit_in_bytes": "9223372036854771712",
    "cpu/a/b/cpu.cfs_quota_us": "-1",
    "a/b/memory.max": "max",
    "a/b/cpu.max": "max 100000",
}
IN_V1, IN_V2 = "4:memory:/a/b\n2:cpu,cpuacct:/a/b\n1:name=systemd:/\n0::/", "0::/a/b"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Writes the groups of a host with 64 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")

    def write(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize("group", ["", "a/", "a/b/"])
@pytest.mark.parametrize(("membership", "files"), [(IN_V1, V1), (IN_V2, V2)], ids=["v1", "v2"])
def test_a_limit_at_any_level_counts_with_all_that_is_used_under_it(host, membership, files, group):
    host(membership, UNLIMITED | {name.format(group): text for name, text in files.items()})
    assert (memory.available_memory(), usable_cores()) == (3000, 3)


@pytest.mark.parametrize("membership", [IN_V1, IN_V2, ""], ids=["v1", "v2", "none"])
def test_without_a_limit_the_host_counts(host, membership):
    host(membership, UNLIMITED)
    assert 10**6 < memory.available_memory() <= psutil.virtual_memory().total
    assert usable_cores() == 64


def test_a_local_runs_files_must_fit_together(host, tmp_path):
    shares = cut(random_table(5, rows=200, columns=8), ReadSettings(), blocks(range(8), 4))
    write_scenario(tmp_path, shares, 0)
    scenario = load(Scenario, tmp_path / "scenario.toml")
    largest = max(file.data.stat().st_size for file in scenario.owners.values())
    # There is room for the five processes, and for any one of the files.
    host("0::/", {"memory.max": 235 * 10**6 + 13 * largest, "memory.current": 0})
    with pytest.raises(RefusalError, match="use files with fewer rows"):
        train(scenario.settings, setups_of(scenario))
