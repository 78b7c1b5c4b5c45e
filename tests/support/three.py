"""Running one program as the three parties of the masked library, each on a thread."""

import queue
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Coordinator, Disclosure, Seat
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret

SHOWN = Disclosure("a test's result", Coordinator)


class QueueLine:
    def __init__(self, outwards, inwards):
        self._outwards, self._inwards, self.received = outwards, inwards, []

    def send(self, data, disclosure=""):
        self._outwards.put((disclosure, bytes(data)))

    def receive(self, disclosure=""):
        name, data = self._inwards.get(timeout=20)
        assert name == disclosure
        self.received.append((name, data))
        return data


def three_parties(secrets=None):
    """`secrets` may fix the key that an evaluator shares with the dealer."""
    lines, keys = {seat: {} for seat in Seat}, {seat: {} for seat in Seat}
    for seat in (Seat.DEALER, Seat.PARTNER):
        there, back = SimpleQueue(), SimpleQueue()
        lines[Seat.COORDINATOR][seat], lines[seat][Seat.COORDINATOR] = (
            QueueLine(there, back),
            QueueLine(back, there),
        )
    for seat in (Seat.COORDINATOR, Seat.PARTNER):
        secret = (secrets or {}).get(seat) or Secret.fresh()
        keys[Seat.DEALER][seat], keys[seat][Seat.DEALER] = Stream(secret), Stream(secret)
    return {seat: Party(seat, lines[seat], keys[seat]) for seat in Seat}


def run_three(program, parties=None):
    """What `program(party)` returns at each seat."""
    parties = parties or three_parties()
    with ThreadPoolExecutor(3) as pool:
        running = {seat: pool.submit(program, party) for seat, party in parties.items()}
    errors = [future.exception() for future in running.values() if future.exception()]
    for error in sorted(errors, key=lambda error: isinstance(error, queue.Empty)):
        raise error
    return {seat: future.result() for seat, future in running.items()}


def computed(function, *inputs):
    """`function` of secret inputs, each given as a ring and its integers."""

    def program(party):
        secrets = (
            Masked.from_coordinator(
                party, ring, np.shape(values), party.only_at(Coordinator, values)
            )
            for ring, values in inputs
        )
        result = function(*secrets)
        return (result.masked() if isinstance(result, Shares) else result).reveal(SHOWN)

    return run_three(program)[Seat.COORDINATOR].value
