"""A plug-in is checked when it is loaded, and its errors say where they arose."""

import re
import sys

import pytest

from support import ROOT
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.registry import Registry
from vertree.core.settings.training import LEARNERS
from vertree.scenarios.audit.attacks import ATTACKS

PREAMBLE = "from dataclasses import replace\nfrom vertree.plugins import *\n"
RUNS = "    def run(self, view, examiner): pass\n"
ATTACK = f"class It(Attack):\n    aim = 'labels'\n    role = 'coordinator'\n{RUNS}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def loaded(like, source):
        (tmp_path / "trial.py").write_text(PREAMBLE + source)
        registry = Registry(like.kind, like._base, {})
        registry._plugins = {"it": {"trial:It"}}
        return registry["it"]

    yield loaded
    sys.modules.pop("trial", None)


@pytest.mark.parametrize(
    ("registry", "source", "message"),
    [
        (ATTACKS, f"class It(Attack):\n    aim = 'x'\n{RUNS}", "its role is not set; choose"),
        (ATTACKS, ATTACK + "    role = 'partner'", "role cannot be 'partner'.*'other owners'"),
        (ATTACKS, ATTACK + "    aim = None", "its aim must be a text"),
        (ATTACKS, "class It(Attack): pass", "it must define run"),
        (ATTACKS, ATTACK + "It = It(Options())", "must be a class, and not an instance"),
        (ATTACKS, ATTACK + "    options = dict", "options must be a subclass of Options"),
        (ATTACKS, ATTACK + "    class options(Options):\n        k: int", "k needs a default"),
        (LEARNERS, "class It(Learner): pass", "it must define choose, propose"),
        (LEARNERS, "class It(Cart):\n    criteria = 'gini'", "must be a tuple"),
        (LEARNERS, "class It(Cart):\n    criteria = ('chi',)", "criteria cannot be 'chi'"),
        (PROTOCOLS, "It = Protocol", "must be an instance of Protocol"),
        (PROTOCOLS, "It = replace(PLAIN, owner_half=PlainCoordinator)", "subclass of OwnerHalf"),
        (PROTOCOLS, "It = replace(PLAIN, owner_half=OwnerHalf)", "owner_half must define grow"),
        (PROTOCOLS, "It = replace(PLAIN, coordinator_half='trial:Gone')", "no attribute 'Gone'"),
        (PROTOCOLS, "It = replace(PLAIN, discloses=['Labels'])", "discloses must be a dict"),
        (PROTOCOLS, "It = replace(PLAIN, seen_by_role={'bank': 'all'})", "cannot be 'bank'"),
        (PROTOCOLS, "It = replace(PLAIN, may_coordinate={'bank'})", "cannot be 'bank'"),
        (PROTOCOLS, "It = replace(PLAIN, objection='no')", "objection must be a function"),
        (PROTOCOLS, "It = replace(PLAIN, exact_with={'k': 0})", "not one of its options"),
        (PROTOCOLS, "It = replace(PLAIN, has_own_jobs=True)", "not for plug-ins"),
        (ATTACKS, "\n1 / 0", r"ZeroDivisionError.* at .*trial\.py, line 4$"),
        (ATTACKS, "def (", r"SyntaxError.* at .*trial\.py, line 3$"),
        (ATTACKS, "import absent_package", r"absent_package.* at .*trial\.py, line 3$"),
        (ATTACKS, "raise SystemExit", r"SystemExit.* at .*trial\.py, line 3$"),
    ],
)
def test_a_flawed_plugin_is_refused_in_words_that_say_what_to_mend(load, registry, source, message):
    with pytest.raises(InputError, match=f"cannot load the {registry.kind} it .*{message}"):
        load(registry, source)


def test_an_error_names_the_plugins_line_even_if_it_arose_deeper(load):
    attack = load(ATTACKS, ATTACK + "    def run(self, view, examiner): read_numbers(view, 1)")
    with pytest.raises(VertreeError, match=r"AttributeError.*trial\.py, line 7$") as caught:
        attack(None).run(None, None)
    assert isinstance(caught.value.__cause__, AttributeError)


def test_a_refusal_that_a_plugin_means_is_left_as_it_is(load):
    attack = load(ATTACKS, ATTACK + "    def run(self, view, examiner): raise RefusalError('no')")
    with pytest.raises(RefusalError, match=r"^no$"):
        attack(None).run(None, None)


@pytest.mark.parametrize(("registry", "name"), [(LEARNERS, "Frugal"), (ATTACKS, "FirstTree")])
def test_the_manuals_code_passes_the_checks(load, registry, name):
    page = (ROOT / "docs" / "plugins.md").read_text()
    (code,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert load(registry, f"{code}It = {name}").__name__ == name
