"""Dask clusters and deployments on loopback, in which everything is a process of its own."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client, Security

from support import VERTREE, vertree_json
from support.sites import OWNERS, Sites
from vertree.core.crypto.identity import CERTIFICATE_FILE, KEY_FILE, Identity

PARTIES = (*OWNERS, "notary")
_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def peak_bytes(process):
    """The most memory that a running process has held, with any files that it has mapped."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", status)), default=0)


def cpu_seconds(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


class _Processes(ExitStack):
    """A block at whose end all the processes that it started are killed."""

    def start(self, command, log, environment):
        with log.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=os.environ | environment
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


class DaskCluster(_Processes):
    """A scheduler and its workers, under TLS with a certificate of their own."""

    def __init__(self, folder, memory_limit="2GB"):
        super().__init__()
        self.folder = folder
        self.memory_limit = memory_limit
        Identity.create().save(folder)
        certificate = str(folder / CERTIFICATE_FILE)
        self.settings = {"distributed.comm.tls.ca-file": certificate}
        """Dask's configuration, which a party needs too."""
        for role in ("scheduler", "worker", "client"):
            self.settings[f"distributed.comm.tls.{role}.cert"] = certificate
            self.settings[f"distributed.comm.tls.{role}.key"] = str(folder / KEY_FILE)
        self.environment = {
            "DASK_" + key.upper().replace(".", "__").replace("-", "_"): path
            for key, path in self.settings.items()
        }
        self.workers = []
        self.scheduler = self._start("scheduler", ["--port", "0"], {})
        self._client = None

    def add_workers(self, count, environment=None):
        flags = ["--no-nanny", "--nthreads", "1", "--memory-limit", self.memory_limit]
        flags += ["--local-directory", self.folder]
        self.workers += (self._start("worker", flags, environment or {}) for _ in range(count))

    def ready(self):
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers))
        return self

    def kill_a_worker(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()

    @property
    def address(self):
        log = self.folder / "scheduler-0.log"
        return wait_for(lambda: re.search(r"Scheduler at: *(\S+)\n", log.read_text()))[1]

    @property
    def client(self):
        if self._client is None:
            certificate = str(self.folder / CERTIFICATE_FILE)
            security = Security(
                tls_ca_file=certificate,
                tls_client_cert=certificate,
                tls_client_key=str(self.folder / KEY_FILE),
            )
            client = Client(self.address, security=security, set_as_default=False)
            self._client = self.enter_context(client)
        return self._client

    def blocks_held(self):
        """How many values each worker has, in memory or on its disk."""
        return list(self.client.run(lambda dask_worker: len(dask_worker.data)).values())

    def tasks_done(self):
        """The fewest tasks that any worker has run."""
        return min(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def spilled(self):
        return list(self.folder.glob("dask-scratch-space/*/storage/*"))

    def _start(self, role, flags, environment):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *_ON_LOOPBACK, *flags]
        command += ["--protocol", "tls", "--scheduler-file", self.folder / "scheduler.json"]
        log = self.folder / f"{role}-{len(list(self.folder.glob(f'{role}-*.log')))}.log"
        return self.start(command, log, self.environment | environment)


@contextmanager
def dask_clusters(folder, parties, workers, memory_limit="2GB"):
    """Yield a cluster for each of these parties, by name."""
    with ExitStack() as stack:
        clusters = {}
        for name in parties:
            clusters[name] = stack.enter_context(DaskCluster(folder / f"{name}-dask", memory_limit))
            clusters[name].add_workers(workers)
        yield {name: cluster.ready() for name, cluster in clusters.items()}


class Deployment(_Processes):
    """Two owners that share a random table's columns, and a coordinator that boosts."""

    def __init__(self, folder, rows, columns, clusters, **tree):
        """`columns` is the label owner's number and its partner's. `clusters` is by party."""
        super().__init__()
        self.folder = folder
        self.sites = sites = Sites(folder, allow={"learner": ["boost"]})
        self._environments = {name: {} for name in PARTIES}
        self._environments |= {name: cluster.environment for name, cluster in clusters.items()}
        settings = {name: {} for name in PARTIES}
        settings |= {name: {"cluster": cluster.address} for name, cluster in clusters.items()}
        self.owners = {}
        for name, table in zip(OWNERS, _tables(rows, columns), strict=True):
            table.to_parquet(folder / name / "data.parquet")
            label = {"label": "y"} if "y" in table else {}
            datasets = {"training": {"data": "data.parquet", "id": "id", **label}}
            sites.configs[name] |= {"datasets": datasets, **settings[name]}
            sites.write(name)
            self.owners[name] = self._start(name, "owner")
        for name in OWNERS:
            sites.ports[name] = self._port_of(name)
        sites.coordinator(protocol="mpc", tree={"learner": "boost", **tree}, **settings["notary"])
        self.coordinators_peak = 0

    def start_training(self, *flags):
        return self._start("notary", "coordinator", "train", "--json", *flags)

    def train(self, *flags):
        """Train to the end, and return the trees."""
        coordinator = self.start_training(*flags)
        while coordinator.poll() is None:
            self.coordinators_peak = max(self.coordinators_peak, peak_bytes(coordinator))
            with suppress(subprocess.TimeoutExpired):
                coordinator.wait(0.1)
        assert coordinator.returncode == 0, self.output_of("notary")
        return trees_in(self.folder)

    def output_of(self, name):
        return (self.folder / name / "output.txt").read_text()

    def _port_of(self, name):
        return wait_for(lambda: re.search(r"listening on \S+:(\d+)\n", self.output_of(name)))[1]

    def _start(self, name, *words):
        command = [*VERTREE, *words, self.sites.path(name)]
        return self.start(command, self.folder / name / "output.txt", self._environments[name])


def trees_in(folder):
    """The trees of a deployment's latest training, from all its parts."""
    job = max(path.name for path in folder.glob("notary/state/models/main/*") if path.is_dir())
    return vertree_json("show", *folder.glob(f"*/state/models/main/{job}"))["trees"]


def _tables(rows, columns):
    random = np.random.default_rng(0)
    bank, shop = (
        pd.DataFrame(random.integers(32, size=(rows, count), dtype=np.int8)).add_prefix(name)
        for name, count in zip(OWNERS, columns, strict=True)
    )
    signal = bank["bank0"] + shop["shop0"] - shop["shop1"] + random.normal(0, 8, rows)
    ids = np.arange(rows)
    return bank.assign(id=ids, y=np.where(signal > 16, "bad", "good")), shop.assign(id=ids)
