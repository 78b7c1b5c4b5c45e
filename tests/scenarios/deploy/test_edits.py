"""Writing a bundle again loses nothing that an operator wrote."""

import shutil
import tomllib

import pytest
import yaml

from support import ROOT
from vertree.core.errors import InputError
from vertree.core.settings.toml import load
from vertree.core.system.folders import new_folder
from vertree.parties.config import OwnerConfig
from vertree.scenarios.deploy import bundles
from vertree.scenarios.deploy.edits import RECORD_FILE, UNEDITED_COPIES
from vertree.scenarios.deploy.merging import SYNTAXES, merge
from vertree.scenarios.scenario import Scenario

EXAMPLE = ROOT / "scenarios" / "examples" / "wine" / "scenario.toml"


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    def write_context(folder):  # The whole package would take most of each test's time.
        folder.mkdir()
        (folder / "Dockerfile").write_text("FROM python")
        (folder / "pyproject.toml").write_text("# new")

    def write(serves=False, **changes):
        scenario = load(Scenario, EXAMPLE).changed(**changes)
        bundle = bundles.Bundle(scenario, None, {}, allows_serving=serves)
        with new_folder(tmp_path, True, bundles.COMPOSE_FILE, UNEDITED_COPIES) as draft:
            return "\n".join(bundle.write(draft, tmp_path)[1])

    monkeypatch.setattr(bundles, "write_build_context", write_context)
    assert write() == ""
    return write


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_edits_and_comments_stay_while_the_scenarios_changes_arrive(tmp_path, deploy):
    config = tmp_path / "taster" / "config.toml"
    edit(config, 'organisation = "taster"', '# As in the contract\norganisation = "Taste Ltd"')
    edit(config, 'approval = "automatic"\n', "")
    edit(config, "\nmin_rows = ", "\nallow.l2 = [3.0]\nmin_rows = 500  # Legal, not ")
    edit(config, "serving = false", "serving = false  # Ask Sam")
    edit(tmp_path / "compose.yaml", "  taster:\n", "  taster:\n    mem_limit: 2g  # Shared host\n")
    replaced = ["taster/data/taster.csv", "taster/peers/grower.pem", "build/Dockerfile"]
    for name in replaced:
        (tmp_path / name).write_text("newer")
    for depth in (9, 8):
        notes = deploy(serves=True, join="left", tree={"max_depth": depth})
        owner = load(OwnerConfig, config)
        policy = owner.policy
        assert (owner.organisation, policy.min_rows, policy.approval) == ("Taste Ltd", 500, "each")
        assert (policy.max_depth, policy.serving) == (depth, True)
        assert policy.allow == {"l2": (3.0,), "join": ("left",)}
        for words in ("# As in the contract\norg", "500  # Legal", "true  # Ask Sam", "allow.join"):
            assert words in config.read_text()
        compose = (tmp_path / "compose.yaml").read_text()
        assert "mem_limit: 2g  # Shared host" in compose
        assert yaml.safe_load(compose)["services"]["coordinator-serve"]["restart"]
        assert all((tmp_path / name).read_text() == "newer" and name in notes for name in replaced)
        assert "organisation" in notes and "policy.min_rows" in notes


def test_a_services_token_and_certificate_stay(tmp_path, deploy):
    deploy(serves=True)
    credentials = {path: path.read_bytes() for path in tmp_path.glob("grower/service/*")}
    assert deploy(serves=True) == "" and len(credentials) == 3
    assert all(path.read_bytes() == content for path, content in credentials.items())


def test_a_bundle_without_a_record_keeps_its_settings_and_gets_the_new_source(tmp_path, deploy):
    (tmp_path / RECORD_FILE).unlink()
    config = tmp_path / "taster" / "config.toml"
    before = config.read_text()
    (tmp_path / "build" / "pyproject.toml").write_text("# old")
    assert "policy.max_depth" in deploy(tree={"max_depth": 9})
    assert config.read_text() == before
    assert (tmp_path / "build" / "pyproject.toml").read_text() == "# new"
    for unedited in tmp_path.glob("*/config.toml.generated"):
        shutil.copy(unedited, unedited.with_suffix(""))
    assert deploy(tree={"max_depth": 9}) == ""
    assert not list(tmp_path.glob("*/*.generated"))
    assert load(OwnerConfig, config).policy.max_depth == 9


def test_a_damaged_config_is_not_written_over(tmp_path, deploy):
    (config := tmp_path / "taster" / "config.toml").write_text("min_rows = = 500")
    with pytest.raises(InputError, match=r"config\.toml is damaged"):
        deploy()
    assert config.read_text() == "min_rows = = 500"


@pytest.mark.parametrize(
    ("base", "edited", "new"),
    [
        ("a = 1\n[gone]\nb = 2", "a = 1\n[gone]\n# Why\nb = 2", "a = 1\nc = 3"),
        ("a = [1]\nb = '#'", "a = [\n1, # Why\n]\nb = '#'", "a = [2]"),
        (
            "[policy]\na = 1",
            "[policy]\na = 1 # Why",
            "[policy]\na = 1\nallow.b = [1]\nallow.c = [2]",
        ),
        ("[p]\nallow.a = [1]\nallow.b = [1]", "[p]\nallow.a = [1] # Why\nallow.b = [1]", "[p]"),
        (
            "[p]\nallow.a = [1]\nallow.b = [1]",
            "[p]\nallow.a = [1] # Why\nallow.b = [1]",
            "[p]\nallow.b = [2]\nallow.c = [1]",
        ),
    ],
)
def test_a_comment_outlives_its_setting(base, edited, new):
    text, kept = merge(SYNTAXES[".toml"], base, edited, new)
    assert tomllib.loads(text) == tomllib.loads(new) and not kept
    assert text.count("#") == 1 and "# Why" in text and ".allow]" not in text
