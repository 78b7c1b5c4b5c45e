import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from vertree.core.crypto.agreement import Agreement, SharedKey
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.randomness import Randomness, Stream
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import common_to_all, sorted_tokens
from vertree.core.errors import InputError, ProtocolError

FIXED = Secret(bytes(32))


@pytest.mark.parametrize("secret", [FIXED, SharedKey(FIXED), Stream(FIXED), Identity.create()])
def test_secrets_refuse_printing_and_pickling(secret):
    assert repr(secret) == f"<{type(secret).__name__}>"
    with pytest.raises(TypeError, match="secret"):
        pickle.dumps(secret)


def test_a_label_cannot_be_drawn_twice():
    randomness = Randomness(FIXED)
    assert not np.array_equal(
        randomness.draw("a", 1).pad(1, 128), randomness.draw("a", 2).pad(1, 128)
    )
    with pytest.raises(ProtocolError, match="twice"):
        randomness.draw("a", 1)


def test_a_label_is_the_same_whatever_the_type_of_its_integers():
    assert FIXED.derive("a", np.int64(1)).reveal() == FIXED.derive("a", 1).reveal()
    assert FIXED.derive("a", "1").reveal() != FIXED.derive("a", 1).reveal()
    ours, theirs = Randomness(FIXED), Randomness(FIXED)
    assert np.array_equal(ours.draw("a", 1).pad(1, 128), theirs.draw("a", np.uint8(1)).pad(1, 128))
    with pytest.raises(ProtocolError, match="twice"):
        ours.draw("a", np.int64(1))


@pytest.mark.parametrize("limit", [1, 2, 100, 251, 256, 1000])
def test_numbers_are_uniform(limit):
    counts = np.bincount(Stream(FIXED).below(limit, 2000 * limit))
    assert len(counts) == limit and np.abs(counts - 2000).max() < 250


def test_permutations_are_uniform_even_when_lots_tie():
    class OneBit(Stream):
        def _words(self, count, kind):
            return super()._words(count, kind) & 1

    stream = OneBit(FIXED)
    counts = Counter(tuple(stream.permutation(3)) for _ in range(3000))
    assert len(counts) == 6 and all(420 < count < 580 for count in counts.values())


def test_a_sealed_box_opens_only_unaltered_and_for_its_subject():
    key = SharedKey(FIXED)
    box = key.seal("one", b"text")
    assert key.unseal("one", box) == b"text"
    for other, subject, data in (
        (key, "two", box),
        (key, "one", box[:-1]),
        (key, "one", b""),
        (SharedKey(Secret.fresh()), "one", box),
    ):
        with pytest.raises(ProtocolError):
            other.unseal(subject, data)


def test_an_offer_holds_only_for_its_signer_terms_and_role():
    first, second, intruder = (Identity.create() for _ in range(3))
    pins = [first.certificate, second.certificate]
    ours, theirs = Agreement(first, b"terms", 0, True), Agreement(second, b"terms", 1, False)
    offers = [ours.offer, theirs.offer]
    box = ours.pair_keys(offers, pins)[1].seal("s", b"text")
    assert theirs.pair_keys(offers, pins)[0].unseal("s", box) == b"text"
    for forged in (
        Agreement(intruder, b"terms", 1, False).offer,
        Agreement(second, b"other terms", 1, False).offer,
        replace(theirs.offer, public_key=ours.offer.public_key),
        replace(theirs.offer, has_label=True),
    ):
        with pytest.raises(ProtocolError, match="not signed"):
            ours.pair_keys([ours.offer, forged], pins)


def test_an_offer_made_with_numpy_scalars_verifies():
    first, second = Identity.create(), Identity.create()
    pins = [first.certificate, second.certificate]
    ours = Agreement(first, b"terms", 0, True)
    theirs = Agreement(second, b"terms", np.int64(1), np.False_)
    offers = [ours.offer, replace(theirs.offer, has_label=False)]
    box = ours.pair_keys(offers, pins)[1].seal("s", b"text")
    assert theirs.pair_keys(offers, pins)[0].unseal("s", box) == b"text"


def test_an_unfit_certificate_or_key_is_refused_at_load(tmp_path):
    with pytest.raises(InputError, match="expired"):
        Certificate.from_pem(Identity.create(days=-0.5).certificate.pem)
    with pytest.raises(InputError, match="not a certificate"):
        Certificate.from_pem(Identity.create().reveal_key())
    Identity.create().save(tmp_path)
    (tmp_path / "key.pem").write_bytes(Identity.create().reveal_key())
    with pytest.raises(InputError, match="not the key"):
        Identity.load(tmp_path)


def test_tokens_find_the_common_ids_in_one_order():
    lists = [[*map(str, range(start, 300, step))] for start, step in ((0, 2), (3, 3), (0, 1))]
    tokens, rows = zip(*(sorted_tokens(ids, FIXED) for ids in lists), strict=True)
    found = [
        np.array(ids)[order[flags]].tolist()
        for ids, order, flags in zip(lists, rows, common_to_all(tokens), strict=True)
    ]
    assert found[0] == found[1] == found[2]
    assert sorted(map(int, found[0])) == list(range(6, 300, 6))


def test_tokens_that_share_their_first_half_stay_apart():
    lists = [np.array(halves, np.uint64) for halves in ([[1, 0], [1, 5], [1, 7]], [[1, 5], [1, 6]])]
    assert [flags.tolist() for flags in common_to_all(lists)] == [
        [False, True, False],
        [True, False],
    ]
