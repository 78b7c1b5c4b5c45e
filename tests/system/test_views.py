"""What each party receives. Every check is also run with its safeguard removed, and must fail.

The protocol is `shuffle` unless a check names another. test_mpc_views.py has the checks of `mpc`.
"""

import struct
import threading
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest

from support import protocol_sweep
from support.tables import files_of, joint, numbers, settings_of, setups, table_of
from vertree.coordinator.protocols import shuffle
from vertree.core.crypto import leaves
from vertree.core.crypto.agreement import SharedKey
from vertree.core.crypto.paillier import scheme as paillier
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.randomness import Randomness, Stream
from vertree.core.crypto.retrieval import PadGrid
from vertree.core.crypto.secret import Secret
from vertree.core.errors import VertreeError
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.protocols.shuffle import pad_of
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.bitplanes import planes_for
from vertree.core.system.threads import Threads
from vertree.parties.protocols import paillier as owners_paillier
from vertree.parties.protocols import shuffle as owners_shuffle
from vertree.scenarios import predict as using
from vertree.scenarios.audit.recording import Tap, record
from vertree.scenarios.audit.view import contents
from vertree.scenarios.local.in_memory import in_memory
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import AnswerShares, PadQuery, PadShares, TableShares
from vertree.wire.generated.paillier_pb2 import Ciphertexts, Sums
from vertree.wire.generated.shuffle_pb2 import Lists, Mix, Mixed, Seeds

OPEN_JOIN = [name for name in PROTOCOLS.names if not PROTOCOLS[name].has_own_jobs]
ROWS = 4000
VALUES = np.random.default_rng(0).normal(size=(ROWS, 6))
TABLE = numbers(VALUES, VALUES[:, 0] + VALUES[:, 3] + VALUES[:, 5] > 0)


def recorded(table=TABLE, owners=3, **settings):
    return record(
        settings_of(**{"protocol": "shuffle", "max_depth": 3} | settings), setups(table, owners)
    )


def classes_in(view):
    return Dataset(view.table, view.settings, ReadSettings()).labels.classes


def owners_in(recording):
    return [view for view in recording.views.values() if view.table]


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def assert_uniform(values, limit):
    """Chi-squared, wide enough to fail by chance less than once in a million times."""
    counts = np.bincount(np.ravel(values), minlength=limit)
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert len(counts) == limit and chi_squared < limit + 8 * np.sqrt(2 * limit) + 40


def coordinator_gets_no_names(protocol):
    rng = np.random.default_rng(0)
    size, colour = rng.integers(0, 5, 200) + 0.123456, rng.choice(["crimson", "turquoise"], 200)
    labels = np.where((size > 2) ^ (colour == "crimson") & (size > 1), "defaulted", "repaid-fully")
    table = table_of(labels, shoe_size=size, favourite_colour=colour)
    table.ids[:] = [f"person-{number}" for number in range(200)]
    recording = recorded(
        table, 2, protocol=protocol, test_fraction=0.2, class_weight={"defaulted": 2}
    )
    thresholds = [
        test.threshold for test in recording.result.model.owners["owner1"].trees[0].tests.values()
    ]
    words = [
        "person-",
        "shoe_size",
        "favourite",
        "crimson",
        "turquoise",
        "defaulted",
        "repaid",
        ".623456",
    ]
    secrets = [word.encode() for word in words] + [
        struct.pack("<d", number) for number in (*thresholds, *size)
    ]
    replies = [reply for tap in owners_in(recording) for reply in tap.sent]
    seen = b"".join(reply.SerializeToString() for reply in replies)
    seen += recording.result.model.coordinator.model_dump_json().encode()
    assert thresholds and not [secret for secret in secrets if secret in seen]
    keys = [key for tap in owners_in(recording) for key in tap.keys]
    for reply in replies:
        for inner in only(Sealed, contents(reply, ())):
            _, content, *_ = contents(inner, keys)
            assert content.SerializeToString()[-12:] not in inner.box


def sums_are_rerandomised():
    """Otherwise the key holder could tell which rows' ciphertexts went into a sum."""
    tap = recorded(TABLE.take(np.arange(300)), 2, protocol="paillier", max_depth=1).views["owner2"]
    (stored,) = (
        reply
        for request in tap.received
        for reply in only(Ciphertexts, contents(request, tap.keys))
    )
    (sums,) = only(Sums, tap.sent)
    arithmetic = paillier.PublicKey(int.from_bytes(stored.modulus, "little")).arithmetic(Threads(1))
    binned = Dataset(tap.table, tap.settings, ReadSettings()).binned()
    labels, bins = arithmetic.load(stored.ciphertexts), binned.bins
    bare = owners_paillier._sums_by_cell(
        arithmetic, labels, np.arange(300), np.zeros(300, int), bins
    )
    layout = Packing(2048, 1, 300).bundles(np.concatenate([np.bincount(codes) for codes in bins]))
    bare = arithmetic.dump(paillier.bundled(arithmetic, bare, *layout))
    assert len(bare) == len(sums.bundles) and bare != sums.bundles


def shares_are_uniform():
    for table in (TABLE, numbers(VALUES, np.sin(9 * VALUES[:, 4]) > 0.9)):
        mixes = only(Mix, recorded(table).views["owner2"].received)
        shares = np.concatenate(
            [convert.read_planes(mix.padded_codes, 6, 1, ROWS) for mix in mixes]
        )
        assert len(shares) == 12
        for planes in (*shares, *(one ^ other for one, other in combinations(shares, 2))):
            assert_uniform(np.unpackbits(planes), 2)


def lengths_do_not_depend_on_secrets():
    rng = np.random.default_rng(1)
    wide, narrow = (np.array([f"v{at}" for at in rng.integers(0, n, ROWS)]) for n in (20, 2))
    noise, lengths = rng.random(ROWS) < 0.2, set()
    for labels, last in (
        (wide < "v15", VALUES[:, 1]),
        (narrow == "v0", VALUES[:, 1]),
        (VALUES[:, 2] > 0, VALUES[:, 2]),
    ):
        table = table_of(labels ^ noise, wide=wide, narrow=narrow, last=last)
        taps = owners_in(recorded(table, learner="id3", max_depth=2))
        # The last three messages come after the tree has grown.
        growing = (next(tap.folds())[1][:-3] for tap in taps)
        lengths.add(
            tuple(
                (type(message), message.ByteSize()) for received in growing for message in received
            )
        )
    assert len(lengths) == 1


def owners_can_open_only_their_own_keys():
    recording = recorded(owners=4)
    everything = [message for tap in owners_in(recording) for message in (*tap.received, *tap.sent)]
    opened = [
        inner
        for message in everything
        for inner in contents(message, recording.views["owner3"].keys)
    ]
    assert {len(message.seeds) for message in only(Seeds, opened)} == {1}
    kinds = [
        {mix.WhichOneof("share") for mix in only(Mix, tap.received)} for tap in owners_in(recording)
    ]
    assert kinds == [{"pad_seed"}, {"padded_codes"}, set(), set()]


def one_reply_shows_no_order():
    """Unmasked, each column of a reply would hold the same bits, and so give its order away."""
    for reply in only(Mixed, recorded().views["owner1"].sent):
        ones = np.bitwise_count(convert.read_planes(reply.codes, 6, 1, ROWS)).sum(axis=(1, 2))
        assert len(set(ones)) > 1


def columns_cannot_be_lined_up():
    recording = recorded(folds=2, max_depth=1)
    lists = [
        packed for reply in only(Lists, recording.views["owner1"].sent) for packed in reply.classes
    ]
    classes = [convert.read_numbers(packed, None) for packed in lists]
    classes.append(classes_in(recording.views["owner1"]))
    for one, other in combinations(classes, 2):
        assert 0.4 < np.mean(one[:1900] == other[:1900]) < 0.6


def nothing_is_drawn_twice(protocol):
    """Each party is one thread here, since the table is too short for more."""
    drawn, start, job = {}, Stream.__init__, 0

    def counting(stream, key):
        drawn.setdefault(key.reveal(), []).append((job, threading.get_ident()))
        start(stream, key)

    table, chosen = TABLE.take(np.arange(200)), {"folds": 2, "test_fraction": 0.2, "max_depth": 3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stream, "__init__", counting)
        for job in range(2):  # noqa: B007
            joint(table, 3, protocol=protocol, prune="cost_complexity", **chosen)
    assert len(drawn) > (10 if PROTOCOLS[protocol].has_own_jobs else 50)
    for uses in drawn.values():
        assert len(set(uses)) == len(uses) and len({job for job, _ in uses}) == 1


def predictions_look_uniform():
    model, taps = joint(TABLE, 3, protocol="shuffle", max_depth=3).model, []
    same_leaf = numbers(np.ones((20_000, 6)), np.ones(20_000))
    files = files_of(same_leaf, 3)
    backend = partial(in_memory, link_to=lambda owner: taps.append(Tap()) or taps[-1])
    assert (
        len(set(using.predict(model, files, Question(), backend=backend).predictions.answer_of_row))
        == 1
    )
    shares = [
        convert.read_bytes(only(AnswerShares, tap.from_owner)[0].shares, 2, 20_000, 8)
        for tap in taps
    ]
    tests, answers = leaves.summed(shares)
    assert_uniform(leaves.zeros_in(tests), 8)
    assert_uniform(tests[tests > 0] - 1, 250)
    assert_uniform(answers[tests == 0], 251)
    assert_uniform((answers.astype(int) - answers[tests == 0][:, None])[tests > 0] % 251, 251)
    for share in shares:
        assert_uniform(share, 251)


def held_out_rows_come_in_a_secret_order():
    tap = recorded(test_fraction=0.5).views["owner1"]
    (reply,) = only(TableShares, tap.sent)
    in_job_order = np.delete(classes_in(tap), next(tap.folds())[0])
    assert np.mean(convert.read_numbers(reply.classes, None) == in_job_order) < 0.6


def _tabulating_one_leaf():
    """What each of three owners gets and sends, when 20,000 rows all take the same way."""
    model, taps = joint(TABLE, 3, protocol="shuffle", max_depth=4).model, []
    rows = numbers(np.ones((20_000, 6)), np.zeros(20_000))
    rows = replace(rows, label=TABLE.label.take(np.zeros(20_000, int)))
    backend = partial(in_memory, link_to=lambda owner: taps.append(Tap()) or taps[-1])
    using.evaluate(model, files_of(rows, 3), Question(), backend=backend)
    return taps


def _assert_bits_are_even(data):
    """In each plane of 20,000 rows. Those rows are alike, so whatever is not masked is constant."""
    planes = np.frombuffer(data, np.uint8).reshape(-1, 2500)
    assert (np.abs(np.bitwise_count(planes).sum(axis=1, dtype=int) - 10_000) < 500).all()


def tabulating_shows_the_coordinator_one_test_a_level():
    taps = _tabulating_one_leaf()
    tests = b"".join(only(TableShares, tap.from_owner)[0].shares for tap in taps)
    replies = [[reply.shares for reply in only(PadShares, tap.from_owner)] for tap in taps]
    _assert_bits_are_even(tests)
    padded = np.frombuffer(tests, np.uint8).reshape(-1, 1, 2500)
    assert len(padded) > 8 and len(replies[0]) == 4
    for level in zip(*replies, strict=True):
        total = np.bitwise_xor.reduce([np.frombuffer(share, np.uint8) for share in level])
        line = total.reshape(-1, 2500)[:-1]
        _assert_bits_are_even((padded ^ line).tobytes())  # No pad is in the line without its veil.


def replies_show_only_their_sum():
    """With a query of zeros, a reply would be zeros too, but for the masks that cancel."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            PadGrid,
            "query_from",
            lambda grid, seed: Zeros().pad(grid.height + grid.width, grid.rows),
        )
        _assert_bits_are_even(only(PadShares, _tabulating_one_leaf()[1].from_owner)[0].shares)


def tabulating_shows_owners_no_choice():
    queries = [only(PadQuery, tap.to_owner) for tap in _tabulating_one_leaf()]
    seeds = [query.seed for sent in queries[:2] for query in sent]
    assert len(set(seeds)) == 8
    for query in queries[2]:
        _assert_bits_are_even(query.planes)


class Zeros:
    def pad(self, planes, rows):
        return np.zeros((planes, (rows + 7) // 8), np.uint8)

    def below(self, limit, *shape):
        return np.zeros(shape, np.uint8)

    def permutation(self, count):
        return np.arange(count)


def without_draws(purpose):
    def remove(patch):
        draw = Randomness.draw
        patch.setattr(
            Randomness,
            "draw",
            lambda stream, *label: Zeros() if label[0] == purpose else draw(stream, *label),
        )

    return remove


def with_pads(change):
    def remove(patch):
        for module in (shuffle, owners_shuffle):
            patch.setattr(module, "pad_of", lambda *given: change(pad_of(*given)))

    return remove


def without_fresh_secrets(patch):
    patch.setattr(Secret, "fresh", lambda: Secret(bytes(range(32))))


def without_sealing(patch):
    patch.setattr(SharedKey, "seal", lambda key, subject, content: content)
    patch.setattr(SharedKey, "unseal", lambda key, subject, box: box)


def without_rerandomising(patch):
    patch.setattr(paillier, "export", lambda key, arithmetic, sums: arithmetic.dump(sums))


def with_planes_to_fit_the_winner(patch):
    descend = shuffle._ShuffledColumns.descend

    def fitted(source, moves):
        source._planes = planes_for(max(len(move.rows) for move in moves))
        descend(source, moves)

    patch.setattr(shuffle._ShuffledColumns, "descend", fitted)


SAFEGUARDS = [
    *((partial(coordinator_gets_no_names, protocol), without_sealing) for protocol in OPEN_JOIN),
    (sums_are_rerandomised, without_rerandomising),
    (shares_are_uniform, with_pads(np.zeros_like)),
    (shares_are_uniform, with_pads(lambda pad: pad[:1].repeat(len(pad), axis=0))),
    (shares_are_uniform, without_fresh_secrets),
    (lengths_do_not_depend_on_secrets, with_planes_to_fit_the_winner),
    (owners_can_open_only_their_own_keys, without_sealing),
    (one_reply_shows_no_order, without_draws("fold 0")),
    (columns_cannot_be_lined_up, without_fresh_secrets),
    *(
        (predictions_look_uniform, without_draws(purpose))
        for purpose in ("rotations", "factors", "veils", "pads", "zero")
    ),
    (tabulating_shows_the_coordinator_one_test_a_level, without_draws("pads")),
    (tabulating_shows_the_coordinator_one_test_a_level, without_draws("veils")),
    (replies_show_only_their_sum, without_draws("zero")),
    (tabulating_shows_owners_no_choice, without_fresh_secrets),
    (held_out_rows_come_in_a_secret_order, without_draws("order")),
]


@pytest.mark.parametrize("check", dict.fromkeys(check for check, _ in SAFEGUARDS))
def test_the_view_is_as_promised(check):
    check()


@pytest.mark.parametrize(("check", "remove_safeguard"), SAFEGUARDS)
def test_the_check_fails_without_its_safeguard(check, remove_safeguard, monkeypatch):
    remove_safeguard(monkeypatch)
    with pytest.raises(AssertionError):
        check()


@protocol_sweep("mpc", "shuffle")
def test_nothing_is_drawn_twice_unless_secrets_are_stale(protocol, monkeypatch):
    nothing_is_drawn_twice(protocol)
    without_fresh_secrets(monkeypatch)
    with pytest.raises(AssertionError):
        nothing_is_drawn_twice(protocol)


@pytest.mark.parametrize("protocol", OPEN_JOIN)
def test_an_owner_sends_just_what_its_protocol_declares(protocol, monkeypatch):
    table, declared = TABLE.take(np.arange(200)), PROTOCOLS[protocol].discloses
    views = owners_in(recorded(table, protocol=protocol))
    sent = {inner.DESCRIPTOR.name for view in views for inner in view.opened(view.sent)}
    assert declared.keys() <= sent
    for kind in list(declared):
        with monkeypatch.context() as patch, pytest.raises(VertreeError, match=f"what {kind} disc"):
            patch.delitem(declared, kind)
            recorded(table, protocol=protocol)
