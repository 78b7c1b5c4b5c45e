"""The kind and length of every message in a few fixed jobs, which tests/wire/pinned/ holds.

After raising the wire version, `PYTHONPATH=tests python -m support.transcripts` pins the new one.
"""

import shutil
import sys
import textwrap
from itertools import groupby

from support import ROOT
from support.mpc_views import OWNERS, PARTIES, World, applied, trained
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import tokens_of
from vertree.wire.transport import VERSION

PINNED = ROOT / "tests" / "wire" / "pinned" / f"version-{VERSION}"

TREE = {"max_depth": 2, "test_fraction": 0.25}
BOOSTED = TREE | {"learner": "boost", "trees": 2}
NUMBER = {"task": "regression", "join": "left"}
PRUNED = {"prune": "cost_complexity", "class_weight": "balanced"}
MODELS = {
    "mpc-tree": TREE | {"protocol": "mpc"},
    "mpc-pruned": TREE | PRUNED | {"protocol": "mpc"},
    "mpc-regression": TREE | NUMBER | {"protocol": "mpc"},
    "mpc-boosted": BOOSTED | {"protocol": "mpc", "early_stopping": 1},
    "mpc-boosted-regression": BOOSTED | {"protocol": "mpc", "task": "regression"},
    "mpc-boosted-stopped": BOOSTED | NUMBER | {"protocol": "mpc", "early_stopping": 1, "trees": 1},
    "mpc-folds": BOOSTED | {"protocol": "mpc", "trees": 1, "max_depth": 1, "folds": 2},
    "shuffle-tree": TREE | PRUNED | {"protocol": "shuffle", "folds": 2},
    "shuffle-regression": TREE | NUMBER | {"protocol": "shuffle"},
    "paillier-tree": TREE | {"protocol": "paillier"},
    "paillier-boosted": BOOSTED | {"protocol": "paillier", "trees": 1},
    "plain-regression": TREE | NUMBER | {"protocol": "plain", "prune": "cost_complexity"},
    "plain-boosted": BOOSTED | {"protocol": "plain", "early_stopping": 1, "folds": 2},
}
USES = {
    "mpc-tree": ("predict", "explain", "evaluate"),
    "mpc-boosted": ("predict", "evaluate"),
    "mpc-boosted-regression": ("explain", "evaluate"),
    "shuffle-tree": ("predict", "evaluate"),
    "plain-boosted": ("predict", "evaluate"),
}
"""The jobs that follow a model's training. Under the older protocols they are all alike."""


def transcript(model):
    """As text: the messages on each link, in training that model and then in using it."""
    training = trained(World(), MODELS[model], fixed_for=PARTIES)
    runs = {"train": training}
    for use in USES.get(model, ()):
        runs[use] = applied(use, training.model, World(), fixed_for=PARTIES)
    paragraphs = []
    for job, run in runs.items():
        for owner in OWNERS:
            paragraphs.append(_listed(f"{job}, to {owner}", run.to_owner[owner]))
            paragraphs.append(_listed(f"{job}, from {owner}", run.from_owner[owner]))
    return "\n".join(paragraphs)


def tokens():
    """As text: some IDs' tokens. Owners that hashed differently would silently match nobody."""
    ids = ["", "1", "person-17", "Zoë\x1f0042", "x" * 200]
    hashed = tokens_of(ids, Secret(bytes(range(32))))
    return "".join(f"{token.tobytes().hex()}\n" for token in hashed)


def _listed(title, messages):
    """Each message as `Kind:bytes`, and a run of equal ones with `*count`."""
    words = []
    for word, run in groupby(map(_outline, messages)):
        count = len([*run])
        words.append(word if count == 1 else f"{word}*{count}")
    return f"# {title}\n{textwrap.fill(' '.join(words), 100)}\n"


def _outline(message):
    kind = message.DESCRIPTOR.name
    if kind in ("Offer", "Agree"):  # A signature's length varies by chance.
        return kind
    if kind == "Uniform":  # Nearly all of mpc's messages are, so they go by their length alone.
        return str(len(message.data))
    return f"{kind}:{message.ByteSize()}"


def pin():
    if PINNED.exists():
        sys.exit(f"wire version {VERSION} is pinned already; raise it in wire/transport.py first")
    texts = {"tokens": tokens()} | {model: transcript(model) for model in MODELS}
    shutil.rmtree(PINNED.parent, ignore_errors=True)
    PINNED.mkdir(parents=True)
    for name, text in texts.items():
        (PINNED / f"{name}.txt").write_text(text)


if __name__ == "__main__":
    pin()
