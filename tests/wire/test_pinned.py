"""Two builds with one wire version must work together, so what they send may not change."""

import pytest

from support.transcripts import MODELS, PINNED, tokens, transcript
from vertree.core.protocols.protocol import PROTOCOLS

REMEDY = "raise VERSION in wire/transport.py, and pin it as tests/support/transcripts.py says"


@pytest.mark.parametrize("model", MODELS)
def test_every_message_has_the_kind_and_length_that_this_wire_version_pins(model):
    assert transcript(model) == (PINNED / f"{model}.txt").read_text(), REMEDY


def test_the_tokens_are_those_that_this_wire_version_pins():
    assert tokens() == (PINNED / "tokens.txt").read_text(), REMEDY


def test_every_built_in_protocol_is_pinned():
    assert {settings["protocol"] for settings in MODELS.values()} == set(PROTOCOLS.builtin)
