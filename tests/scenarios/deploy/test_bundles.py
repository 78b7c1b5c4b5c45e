import json
import os
import shlex
import shutil
import stat
import subprocess
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
import yaml

from support import (
    ROOT,
    need,
    need_example,
    need_namespaces,
    one_line_error,
    tool,
    vertree,
    vertree_json,
)
from support.tables import assert_same
from vertree.core.crypto.secret import Secret
from vertree.core.fit import pooled
from vertree.core.model.storage import load_model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.guards import Guards
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.toml import load
from vertree.scenarios.data.join import pool
from vertree.scenarios.scenario import Scenario

EXAMPLE = ROOT / "scenarios" / "examples" / "wine" / "scenario.toml"

# What a container engine would do: a root of its own that is read-only and holds only the system,
# Python, and the service's volumes, and a user without privileges.
CONTAINER = """
set -e
mount -t tmpfs -o mode=755 none {root}
cd {root}
bind() {{ mkdir -p ".$2"; mount --bind -o "${{3:-ro}}" "$1" ".$2"; }}
mkdir -p etc proc dev
for it in /usr /bin /lib /lib64 {python}; do [ ! -e $it ] || bind $it $it; done
{volumes}
cp {hosts} etc/hosts
mount -t proc none proc
mount --rbind /dev dev
mount -o remount,ro {root}
exec env -i PATH={venv}/bin:/usr/bin $(command -v chroot) --userspec={user} {root} {command}
"""


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "bundle").mkdir()
    vertree("deploy", EXAMPLE, "--out", tmp_path / "bundle")
    return tmp_path / "bundle"


def services(bundle):
    return yaml.safe_load((bundle / "compose.yaml").read_text())["services"]


def test_compose_accepts_the_bundle(bundle):
    text = subprocess.check_output(
        [tool("docker-compose"), "config", "--format", "json"], cwd=bundle
    )
    found = json.loads(text)["services"]
    assert found.keys() == {"grower", "laboratory", "taster", "coordinator"}
    for name, service in found.items():
        assert service["read_only"] and "ports" not in service
        assert ("healthcheck" in service) == (name != "coordinator")
        files, state = service["volumes"]
        assert (files["source"], files["read_only"], state["type"]) == (
            str(bundle / name),
            True,
            "volume",
        )
        assert len({path.stat().st_uid for path in (bundle / name).rglob("*")}) == 1
        key = (bundle / name / "identity" / "key.pem").stat()
        assert (
            stat.S_IMODE(key.st_mode) == 0o600
            and service["user"].split(":")[0] == str(key.st_uid) != "0"
        )


def test_one_partys_bundle_holds_only_its_own_key_and_data(tmp_path):
    deploy = ("deploy", EXAMPLE, "--out", tmp_path / "own", "--party", "taster")
    first = vertree_json(*deploy)
    assert services(tmp_path / "own")["taster"]["ports"] == ["7700:7700"]
    private = [
        path.name for path in tmp_path.rglob("*") if path.suffix == ".csv" or path.name == "key.pem"
    ]
    assert sorted(private) == ["key.pem", "taster.csv"]
    assert vertree_json(*deploy, "--overwrite") == first
    assert "--address grower=HOST:PORT" in one_line_error(*deploy[:-1], "coordinator")


def test_bundles_in_folders_of_one_name_have_their_own_volumes_and_keep_them(tmp_path):
    def volume_of(parent, *flags):
        out = tmp_path / parent / "bundle"
        vertree("deploy", EXAMPLE, "--out", out, "--party", "taster", *flags)
        config = [tool("docker-compose"), "config", "--format", "json"]
        return json.loads(subprocess.check_output(config, cwd=out))["volumes"]["taster-state"][
            "name"
        ]

    first = volume_of("a")
    assert volume_of("b") != first == volume_of("a", "--overwrite")
    unnamed = tmp_path / "a" / "bundle" / "compose.yaml"
    unnamed.write_text(unnamed.read_text().partition("\n")[2])
    assert volume_of("a", "--overwrite") == "bundle_taster-state"


def test_a_rootless_bundles_user_can_read_its_files(tmp_path):
    """A rootless engine maps its own user to root, and `cap_drop` takes root's privileges."""
    need_namespaces()
    vertree("deploy", EXAMPLE, "--out", tmp_path, "--party", "taster", "--rootless")
    user, group = services(tmp_path)["taster"]["user"].split(":")
    engine = ["unshare", "--map-root-user"]
    container = ["setpriv", "--bounding-set=-all", f"--reuid={user}", f"--regid={group}"]
    read = ["--keep-groups", "cat", "config.toml", "identity/key.pem"]
    assert b"PRIVATE KEY" in subprocess.check_output(
        engine + container + read, cwd=tmp_path / "taster"
    )


def wine_with(folder, job="", tree=""):
    scenario = shutil.copytree(EXAMPLE.parent, folder / "wine") / EXAMPLE.name
    scenario.write_text(f"{job}\n" + EXAMPLE.read_text().replace("[tree]", f"[tree]\n{tree}"))
    return scenario


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"job": "protocol = 'flip'"}, "the protocol flip is a plug-in"),
        ({"tree": "learner = 'cautious'"}, "the learner cautious is a plug-in"),
    ],
)
def test_a_plugin_that_the_image_would_lack_is_refused(tmp_path, choice, message):
    need_example()
    scenario = wine_with(tmp_path, **choice)
    assert message in one_line_error("deploy", scenario, "--out", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_the_options_of_a_plugin_that_is_not_chosen_stay_out_of_the_bundle(tmp_path):
    need_example()
    scenario = wine_with(tmp_path, "flip_share = 0.2", "min_gain = 0.1")
    vertree("deploy", scenario, "--out", tmp_path / "bundle")
    config = tomllib.loads((tmp_path / "bundle" / "coordinator" / "config.toml").read_text())
    assert "flip_share" not in config and "min_gain" not in config["tree"]


class Hosts:
    """A network namespace for each service, joined by a bridge in one more."""

    def __init__(self, stack, folder, bundle, venv):
        self.folder, self.bundle, self.venv, self.stack = folder, bundle, venv, stack
        self.prefix = f"vertree{os.getpid()}"
        for name in ("switch", *services(bundle)):
            self.ip(f"netns add {self.prefix}{name}")
            stack.callback(self.ip, f"netns delete {self.prefix}{name}")
        switch, hosts = f"-n {self.prefix}switch link", []
        self.ip(f"{switch} add name hub up type bridge")
        for number, name in enumerate(services(bundle), 1):
            namespace = self.prefix + name
            self.ip(
                f"{switch} add name port{number} up master hub type veth "
                f"peer name eth0 netns {namespace}"
            )
            for step in (
                f"address add 10.99.0.{number}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                self.ip(f"-n {namespace} {step}")
            hosts.append(f"10.99.0.{number} {name}\n")
            (folder / f"{name}-state").mkdir()
            (folder / f"{name}-state").chmod(0o1777)
        (folder / "hosts").write_text("".join(hosts))
        (folder / "root").mkdir()

    def ip(self, words):
        subprocess.run(["ip", *words.split()], check=True)

    def application(self, name):
        """Add a host on a network that it shares with this service alone, at 10.98.0.1."""
        outside = f"{self.prefix}application"
        self.ip(f"netns add {outside}")
        self.stack.callback(self.ip, f"netns delete {outside}")
        self.ip(f"-n {outside} link add eth1 type veth peer name eth1 netns {self.prefix}{name}")
        for number, namespace in enumerate((self.prefix + name, outside), 1):
            self.ip(f"-n {namespace} address add 10.98.0.{number}/24 dev eth1")
            self.ip(f"-n {namespace} link set eth1 up")
        return ["ip", "netns", "exec", outside]

    def becomes_healthy(self, name):
        check = services(self.bundle)[name]["healthcheck"]["test"][1:]
        return any(self.start(name, check).wait() == 0 or time.sleep(1) for _ in range(20))

    def start(self, name, command=None):
        service, volumes = services(self.bundle)[name], []
        for volume in service["volumes"]:
            source, target, *mode = volume.split(":")
            home = self.bundle if source.startswith(".") else self.folder
            volumes.append(f"bind {home / source} {target} {mode[0] if mode else 'rw'}")
        python = (self.venv / "bin" / "python").resolve().parents[1]
        script = CONTAINER.format(
            root=self.folder / "root",
            hosts=self.folder / "hosts",
            python=f"{python} {self.venv}",
            venv=self.venv,
            volumes="\n".join(volumes),
            user=service["user"],
            command=shlex.join(command or service["command"]),
        )
        process = subprocess.Popen(["ip", "netns", "exec", self.prefix + name, "sh", "-c", script])
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process


def test_each_service_runs_from_the_wheel_on_a_host_of_its_own(tmp_path):
    need_namespaces()
    need(os.environ.get("VERTREE_WHEEL_VENV"), "VERTREE_WHEEL_VENV names no installed wheel")
    venv, bundle = Path(os.environ["VERTREE_WHEEL_VENV"]), tmp_path / "bundle"
    subprocess.run([venv / "bin" / "vertree", "deploy", EXAMPLE, "--out", bundle], check=True)
    with ExitStack() as stack:
        hosts = Hosts(stack, tmp_path, bundle, venv)
        owners = services(bundle)["coordinator"]["depends_on"]
        for name in owners:
            hosts.start(name)
        assert all(map(hosts.becomes_healthy, owners))
        assert [hosts.start("coordinator").wait() for _ in range(2)] == [0, 0]
        predict = ["vertree", "coordinator", "predict", "/party/config.toml"]
        assert hosts.start("coordinator", predict).wait() == 0
    scenario = load(Scenario, EXAMPLE)
    guards = Guards(Secret((tmp_path / "grower-state/results/lots.key").read_bytes()))
    table, settings = pool(scenario.owners).table, scenario.settings.spelled_out()
    reference = pooled.fit(Dataset(table, settings, ReadSettings(), guards=guards))[0]
    jobs = list(tmp_path.glob("coordinator-state/results/models/main/[0-9]*"))
    assert len(jobs) == 2
    for job in jobs:
        assert_same(
            load_model(*tmp_path.glob(f"*-state/results/models/main/{job.name}")), reference
        )
    (predictions,) = tmp_path.glob("*-state/results/predictions/*.csv")
    assert predictions.is_relative_to(tmp_path / "grower-state")


def test_a_serving_bundle_is_supervised_and_opens_only_the_label_owner(tmp_path):
    vertree("deploy", EXAMPLE, "--out", tmp_path, "--serve")
    config = [tool("docker-compose"), "config", "--format", "json"]
    compose = json.loads(subprocess.check_output(config, cwd=tmp_path))
    started = compose["services"]
    assert started.keys() == {"grower", "laboratory", "taster", "coordinator-serve"}
    assert compose["networks"]["default"]["internal"]
    assert not compose["networks"]["applications"].get("internal")
    for name, service in started.items():
        assert service["restart"] == "unless-stopped" and service["read_only"]
        assert service["healthcheck"]["test"] == ["CMD", *service["command"], "--check"]
        assert ("ports" in service) == ("applications" in service["networks"]) == (name == "grower")
    assert [port["published"] for port in started["grower"]["ports"]] == ["8700"]
    written = services(tmp_path)
    assert written["coordinator-serve"]["volumes"] == written["coordinator"]["volumes"]
    token = tmp_path / "grower" / "service" / "token"
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    assert token.stat().st_uid == (tmp_path / "grower" / "config.toml").stat().st_uid


@pytest.mark.wide
def test_an_application_on_another_network_is_answered_with_tls_and_the_token(tmp_path):
    need_namespaces()
    need(os.environ.get("VERTREE_WHEEL_VENV"), "VERTREE_WHEEL_VENV names no installed wheel")
    venv = Path(os.environ["VERTREE_WHEEL_VENV"])
    bundle = tmp_path / "bundle"
    vertree("deploy", EXAMPLE, "--out", bundle, "--serve", "--service-host", "10.98.0.1")
    credentials = bundle / "grower" / "service"
    key = load(Scenario, EXAMPLE).label_owner.id[0]
    row = {key: pd.read_csv(bundle / "grower/data/grower.csv", dtype=str)[key][0]}
    with ExitStack() as stack:
        hosts = Hosts(stack, tmp_path, bundle, venv)
        client = [*hosts.application("grower"), tool("curl"), "--silent", "--noproxy", "*"]
        client += [
            "--cacert",
            credentials / "certificate.pem",
            "--json",
            json.dumps({"rows": [row]}),
        ]

        def ask(token):
            request = ["--oauth2-bearer", token, "https://10.98.0.1:8700/predict"]
            return json.loads(subprocess.check_output(client + request))

        serving = services(bundle)["coordinator-serve"]
        for name in serving["depends_on"]:
            hosts.start(name)
        assert hosts.start("coordinator").wait() == 0
        for _ in range(2):  # The second is the restart that an engine would make.
            process = hosts.start("coordinator-serve")
            assert hosts.becomes_healthy("coordinator-serve")
            assert ask((credentials / "token").read_text())["predictions"][0]["prediction"]
            assert "token" in ask("a-token-that-is-not-the-right-one")["detail"]
            process.kill()
            process.wait()
            assert hosts.start("coordinator-serve", serving["healthcheck"]["test"][1:]).wait() == 1


def test_the_build_context_holds_the_whole_package(bundle):
    context = bundle / "build"
    ours = {path.relative_to(context / "vertree") for path in (context / "vertree").rglob("*.py")}
    folders = ("core", "parties", "coordinator", "scenarios")
    expected = {path.relative_to(ROOT) for name in folders for path in (ROOT / name).rglob("*.py")}
    expected = {path for path in expected if not path.is_relative_to("scenarios/examples")}
    assert not (context / "vertree" / "scenarios" / "examples").exists()
    assert ours > expected and Path("cli/flags.py") in ours
    assert (context / "Dockerfile").read_text() == (ROOT / "Dockerfile").read_text()
    kernels = tomllib.loads((context / "pyproject.toml").read_text())["tool"]["setuptools"]
    sources = {context / kernel["sources"][0] for kernel in kernels["ext-modules"]}
    assert sources == set(context.rglob("*.c"))
    assert not list(context.rglob("*.pem")) + list(context.rglob("*.csv"))
