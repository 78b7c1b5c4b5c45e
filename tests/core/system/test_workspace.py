"""Where an array goes that is too large for memory."""

import tempfile
from types import SimpleNamespace

import psutil
import pytest

from vertree.core.errors import RefusalError
from vertree.core.system import memory, workspace
from vertree.core.system.workspace import Workspace

FREE_BYTES = 10**6


@pytest.fixture
def opened_in(tmp_path, monkeypatch):
    """Make `tmp` a tmpfs with a disk mounted inside it. Return the folders that get a file."""
    kinds = {"": "ext4", "tmp": "tmpfs", "tmp/disk": "xfs", "tmp-large": "ext4"}
    for name in kinds:
        (tmp_path / name).mkdir(exist_ok=True)
    (tmp_path / "link").symlink_to(tmp_path / "tmp")
    mounts = [SimpleNamespace(mountpoint=tmp_path / name, fstype=kinds[name]) for name in kinds]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    for module in (memory, workspace):
        monkeypatch.setattr(module, "available_memory", lambda: FREE_BYTES)
    monkeypatch.setattr(workspace, "LARGE_TEMPORARY_FILES", tmp_path / "tmp-large")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.delenv("TMPDIR", raising=False)
    folders = []
    open_file = tempfile.TemporaryFile

    def watched(dir):
        folders.append(dir.name)
        return open_file(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", watched)
    return folders


def test_an_array_too_large_for_memory_goes_to_a_real_disk(opened_in, tmp_path):
    for folder in (None, tmp_path / "tmp" / "disk"):
        assert len(Workspace(folder).reserve(2 * FREE_BYTES, 0, "or ask less")) == 2 * FREE_BYTES
    assert opened_in == ["tmp-large", "disk"]


def test_a_chosen_folder_in_memory_counts_as_memory(opened_in, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    for folder, setting in ((None, "TMPDIR"), (tmp_path / "link", "folder")):
        with pytest.raises(RefusalError, match=f"{setting} is in memory too, so put it on a disk"):
            Workspace(folder, sharers=3).reserve(FREE_BYTES // 2, 0, "or ask less")
    assert not opened_in
    assert len(Workspace().reserve(FREE_BYTES - 1, 0, "or ask less")) == FREE_BYTES - 1
