"""All that some parties hold between them after one job. Their attacks read nothing else."""

from collections.abc import Iterable, Sequence

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.tokens import TokenList, tokens_from, tokens_of
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.dataset import ABSENT
from vertree.core.prepare.keys import reordered
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.arrays import Ints
from vertree.scenarios.audit.chosen.jobs import Ids
from vertree.scenarios.audit.view import View
from vertree.wire import convert
from vertree.wire.envelopes import M
from vertree.wire.generated.job_pb2 import Open, Tokens


def checked_members(members: Sequence[str], owners: Sequence[str]) -> tuple[str, ...]:
    """Return a coalition's distinct members, or raise an `InputError` if they make none."""
    parties = [COORDINATOR, *owners]
    if isinstance(members, str) or len(set(members)) < 2:
        raise InputError(f"a coalition lists two or more parties, of {', '.join(parties)}")
    for name in members:
        if name not in parties:
            raise InputError(
                f"a coalition has no party {quoted(name)}; {suggestion(name, parties)}"
            )
    if set(owners) <= set(members):
        raise InputError("a coalition of all the owners has every file already; leave one out")
    return tuple(dict.fromkeys(members))


def of_kind(kind: type[M], messages: Iterable[Message]) -> list[M]:
    """Return those of the messages that are of this kind."""
    return [message for message in messages if isinstance(message, kind)]


class Coalition:
    """The views of two or more parties. Owners are known by their numbers in the job."""

    def __init__(self, views: Sequence[View]) -> None:
        self.coordinator = next((view for view in views if view.role == "coordinator"), None)
        self.members = {view.keyring.me: view for view in views if view.keyring}
        """The views of those that are owners, of which there is at least one."""
        self.keyrings = {view.keyring.me: view.keyring for view in views if view.keyring}
        self.traffic = {owner: lines for view in views for owner, lines in view.traffic.items()}
        """The members' messages, and with the coordinator every owner's."""
        self.any_member = self.members[min(self.members)]
        self.terms = convert.read_terms(of_kind(Open, self.any_member.received)[0])
        self.label_owner = self.keyrings[min(self.members)].label_owner
        self.partners = [
            owner for owner in range(len(self.terms.owners)) if owner != self.label_owner
        ]

    def tokens_of(self, ids: Ids) -> TokenList:
        """Return the (IDs, 2) tokens of any IDs, under the key that every owner has."""
        key = self.keyrings[min(self.members)].group.token_key
        return tokens_of(reordered(ids, self.any_member.key_order), key)

    def tokens_from(self, owner: int) -> TokenList:
        """Return the sorted tokens of an owner whose `traffic` the coalition has."""
        lists = of_kind(Tokens, self.traffic[owner].from_owner)
        return tokens_from(b"".join(message.tokens for message in lists if not message.key_names))

    def places_at(self, owner: int, ids: Ids) -> Ints:
        """Return each ID's place among such an owner's tokens, or `ABSENT` if it lacks the ID."""
        place_of = {token.tobytes(): place for place, token in enumerate(self.tokens_from(owner))}
        return np.array([place_of.get(token.tobytes(), ABSENT) for token in self.tokens_of(ids)])
