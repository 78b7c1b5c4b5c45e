"""Parties that keep the matrix on Dask clusters, whose workers are real processes."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import dask
import numpy as np
import psutil
import pytest

from support.clusters import (
    DaskCluster,
    Deployment,
    dask_clusters,
    peak_bytes,
    wait_for,
)
from support.sites import OWNERS, Sites
from vertree.coordinator.checking import check_training
from vertree.coordinator.deployed import train_model
from vertree.core.crypto.identity import CERTIFICATE_FILE, Identity
from vertree.core.errors import ClusterError, InputError, RefusalError, VertreeError
from vertree.core.settings.toml import load
from vertree.core.system.progress import quiet
from vertree.parties.config import OwnerConfig
from vertree.wire import dask_cluster

JOB = {"protocol": "mpc", "tree": {"learner": "boost", "trees": 2, "max_depth": 2}}
WORD = np.dtype(np.uint32)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with dask_clusters(tmp_path_factory.mktemp("dask"), ["shop"], 2, "300MB") as clusters:
        yield clusters["shop"]


@pytest.fixture
def cluster(shared_cluster):
    with dask.config.set(shared_cluster.settings):
        yield shared_cluster
    wait_for(lambda: not any(shared_cluster.blocks_held()))


def connected(cluster):
    return dask_cluster.connected(cluster.address, "job", "shop")


@contextmanager
def sites_with(folder, **addresses):
    """Yield owners in this process, of whom those named have a cluster at that address."""
    sites = Sites(folder, allow={"learner": ["boost"]})
    for name, address in addresses.items():
        sites.configs[name]["cluster"] = address
        sites.write(name)
    with sites.serving():
        yield sites


def assert_uncharged(sites):
    """An owner charges a job when it logs the matches."""
    for name in OWNERS:
        assert "aligned" not in [line["event"] for line in sites.log(name)]


def test_the_model_is_the_same_and_two_parties_cannot_share_a_cluster(tmp_path, cluster):
    with sites_with(tmp_path, shop=cluster.address) as sites:
        sharing = sites.coordinator(**JOB, cluster=cluster.address)
        with pytest.raises(RefusalError, match="shop's cluster also serves another party"):
            train_model(sharing, quiet)
        assert_uncharged(sites)
        before = cluster.tasks_done()
        with_cluster = train_model(sites.coordinator(**JOB), quiet).part
        assert cluster.tasks_done() > before + 4
        del sites.configs["shop"]["cluster"]
        sites.write("shop")
        assert train_model(sites.coordinator(**JOB), quiet).part.trees == with_cluster.trees


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_any_stretch_of_rows_is_multiplied(cluster, monkeypatch, dtype):
    monkeypatch.setattr(dask_cluster, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(dask_cluster, "_MOST_BYTES_IN_A_TASK", 4000)
    random = np.random.default_rng(0)
    words = random.integers(np.iinfo(dtype).max, size=(101, 40), dtype=dtype)
    wanted = np.arange(40) > 17
    with connected(cluster) as workers:
        stored, empty = workers.reserve(101, [40, 0], words.dtype, "")
        for part in np.split(words, [3, 50, 51]):
            stored.append(part)
            empty.append(part[:, :0])
        for rows in (slice(0, 101), slice(7, 8), slice(13, 95)):
            left = np.ascontiguousarray(words[rows, :3].T)
            expected = left @ words[rows]
            assert (stored.product(left, rows, wanted) == expected)[:, wanted].all()
        are_aligned = cluster.client.run(
            lambda dask_worker: [
                block.flags.aligned for key, block in dask_worker.data.items() if "copy" in key
            ]
        )
        assert all(flags and all(flags) for flags in are_aligned.values())


def test_a_block_that_a_worker_frees_leaves_its_memory(cluster):
    def bytes_kept():
        # After a free of this size, glibc would by default put smaller blocks on the heap.
        np.ones(2**24, np.uint8)
        before = psutil.Process().memory_info().rss
        blocks = [np.ones(2**23, np.uint8) for _ in range(12)]
        del blocks[:-1]
        return psutil.Process().memory_info().rss - before

    with connected(cluster) as workers:
        workers.reserve(1, [1], WORD, "")
    assert max(cluster.client.run(bytes_kept).values()) < 2**24


@pytest.mark.parametrize("address", ["tcp://dask.internal:8786", "dask.internal:8786", "tls://a"])
def test_an_address_needs_tls_unless_it_is_on_loopback(tmp_path, address):
    sites = Sites(tmp_path)
    sites.configs["shop"]["cluster"] = address
    sites.write("shop")
    with pytest.raises(InputError, match=r"cluster: should be (tls://)?HOST:PORT"):
        load(OwnerConfig, sites.path("shop"))
    sites.configs["shop"]["cluster"] = "tcp://127.0.0.1:8786"
    sites.write("shop")
    assert load(OwnerConfig, sites.path("shop")).cluster


@pytest.mark.wide
def test_a_party_imports_dask_only_to_use_it():
    modules = (
        "vertree.parties.deployed, vertree.coordinator.checking, vertree.parties.protocols.mpc"
    )
    script = f"import sys, {modules}; assert not {{'dask', 'distributed'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.wide
def test_an_unreachable_cluster_costs_no_job_and_no_peer_hears_its_address(
    tmp_path, cluster, monkeypatch
):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        address = f"tls://127.0.0.1:{port}"
        with sites_with(tmp_path, shop=address) as sites:
            for party, settings in (("shop", {}), ("the coordinator", {"cluster": address})):
                with pytest.raises(VertreeError, match=f"{party}'s cluster does not ans") as raised:
                    train_model(sites.coordinator(**JOB, **settings), quiet)
                assert str(port) not in str(raised.value)
            objections = check_training(sites.coordinator(**JOB, cluster=address))
            assert [name for name, found in objections.items() if found] == ["shop", "coordinator"]
            assert_uncharged(sites)
            # A job without a matrix does without the cluster.
            train_model(sites.coordinator(protocol="plain", cluster=address), quiet)


@pytest.mark.wide
def test_each_fault_of_a_cluster_has_its_message(tmp_path, cluster, monkeypatch):
    with connected(cluster) as workers, pytest.raises(RefusalError, match="add workers, or ask"):
        workers.reserve(10**9, [10**6], WORD, "or ask less")
    Identity.create().save(tmp_path / "stranger")
    for authority, message in {
        None: "needs readable PEM files",
        str(tmp_path / "absent"): "needs readable PEM files",
        str(tmp_path / "stranger" / CERTIFICATE_FILE): "ca-file does not vouch for",
    }.items():
        with (
            dask.config.set({"distributed.comm.tls.ca-file": authority}),
            pytest.raises(VertreeError, match=message),
            connected(cluster),
        ):
            pass
    with DaskCluster(tmp_path / "dask") as other, dask.config.set(other.settings):
        with pytest.raises(ClusterError, match="has no workers"), connected(other):
            pass
        # This worker cannot import vertree.
        (tmp_path / "broken" / "vertree").mkdir(parents=True)
        (tmp_path / "broken" / "vertree" / "__init__.py").write_text("raise ImportError")
        other.add_workers(1, {"PYTHONPATH": str(tmp_path / "broken")})
        with pytest.raises(RefusalError, match="needs vertree"), connected(other.ready()):
            pass
    monkeypatch.setattr(dask_cluster, "VERSION", "9.9")
    with pytest.raises(RefusalError, match=r"needs vertree 9\.9 on its"), connected(cluster):
        pass


@pytest.mark.wide
def test_a_frozen_worker_fails_the_step(cluster, monkeypatch):
    words = np.ones((8, 8), WORD)
    with connected(cluster) as workers:
        (stored,) = workers.reserve(8, [8], WORD, "")
        stored.append(words)
        monkeypatch.setattr(dask_cluster, "STALL_SECONDS", 1)
        cluster.workers[0].send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(ClusterError, match="stood still"):
                stored.product(words, slice(0, 8), np.ones(8, bool))
        finally:
            cluster.workers[0].send_signal(signal.SIGCONT)


@pytest.mark.wide
def test_blocks_spill_as_raw_buffers(cluster):
    words = np.random.default_rng(0).integers(2**32, size=(1000, 1000), dtype=WORD)
    with connected(cluster) as workers:
        (stored,) = workers.reserve(100_000, [1000], WORD, "")
        for _ in range(100):
            stored.append(words)
        spilled = cluster.spilled()[0].read_bytes()
        header = spilled[:1000]
        assert b"serializer\xa4dask" in header and b"serializer\xa6pickle" not in header
        assert words[0].tobytes() in spilled
        sums = stored.product(np.ones((1, 100_000), WORD), slice(0, 100_000), np.ones(1000, bool))
        assert (sums == 100 * words.sum(axis=0, dtype=WORD)).all()
    wait_for(lambda: not cluster.spilled())


@pytest.mark.wide
def test_a_workers_memory_falls_with_their_number(tmp_path):
    words = np.ones((1000, 1000), WORD)
    with DaskCluster(tmp_path) as cluster, dask.config.set(cluster.settings):
        for count in (1, 2, 4):
            cluster.add_workers(count - len(cluster.workers))
            processes = [psutil.Process(worker.pid) for worker in cluster.ready().workers]
            with connected(cluster) as workers:
                idle = [process.memory_info().rss for process in processes]
                (stored,) = workers.reserve(100_000, [1000], WORD, "")
                for _ in range(100):
                    stored.append(words)
                grown = np.subtract([process.memory_info().rss for process in processes], idle)
                assert grown.max() == pytest.approx(100 * words.nbytes / count, rel=0.3)
            wait_for(lambda: not any(cluster.blocks_held()))


@pytest.mark.wide
def test_a_matrix_larger_than_any_process_trains(tmp_path):
    rows = 50_000
    columns = 118, 2  # The label owner has its own in the clear, and so needs no cluster.
    with (
        dask_clusters(tmp_path, ["shop", "notary"], 1, "300MB") as clusters,
        Deployment(tmp_path, rows, columns, clusters, trees=1, max_depth=2) as deployment,
    ):
        assert deployment.train()
        workers = [worker for cluster in clusters.values() for worker in cluster.workers]
        assert max(map(peak_bytes, workers)) < 300e6
        peaks = deployment.coordinators_peak, *map(peak_bytes, deployment.owners.values())
        assert max(peaks) < rows * sum(columns) * 31 * WORD.itemsize


@pytest.mark.wide
def test_a_lost_worker_or_coordinator_costs_a_resume_and_leaves_no_block(tmp_path):
    with (
        dask_clusters(tmp_path, ["shop", "notary"], 2) as clusters,
        Deployment(tmp_path, 1200, (2, 3), clusters, trees=8, max_depth=2) as deployment,
    ):

        def wait_until_freed():
            wait_for(lambda: not any(any(one.blocks_held()) for one in clusters.values()))

        tasks_done = clusters["shop"].tasks_done

        def under_way(*flags, tasks):
            before = tasks_done()
            coordinator = deployment.start_training(*flags)
            wait_for(lambda: tasks_done() > before + tasks)
            return coordinator

        uninterrupted = deployment.train()
        coordinator = under_way(tasks=tasks_done() * 2 // 3)
        clusters["shop"].kill_a_worker()
        assert coordinator.wait(60) == 1
        assert "shop's cluster lost a worker" in deployment.output_of("notary")
        wait_until_freed()

        coordinator = under_way("--resume", tasks=3)
        clusters["notary"].kill_a_worker()
        assert coordinator.wait(60) == 1
        assert "the coordinator's cluster lost a worker" in deployment.output_of("notary")
        wait_until_freed()

        under_way("--resume", tasks=3).kill()
        wait_until_freed()
        assert deployment.train("--resume") == uninterrupted
        assert len(list(tmp_path.glob("notary/state/models/main/*/model.json"))) == 2
