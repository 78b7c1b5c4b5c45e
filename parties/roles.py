"""Which organisations may hold which roles in one job."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vertree.core.protocols.jobs.check import Objection
from vertree.core.protocols.mpc.protocol import MPC
from vertree.core.protocols.protocol import Role
from vertree.core.protocols.terms import Terms
from vertree.core.tables.spelling import category_key
from vertree.core.tree.layout import first_other_owner
from vertree.parties.policy import Policy


@dataclass(frozen=True)
class Roles:
    """A job's parties, as one owner's config knows them."""

    terms: Terms
    me: str
    label_owner: str
    organisations: Mapping[str, str]
    """Each owner's organisation, by the owner's name."""
    coordinator: str
    """The coordinator's organisation."""

    def objections(self, policy: Policy, holds_out: bool = False) -> Iterator[Objection]:
        """Object wherever one organisation could combine two views to this one's harm."""
        insiders = [name for name in self.terms.owners if self._belongs(name, self.coordinator)]
        if insiders:
            yield from self._against_dependence(insiders, holds_out)
        if self.terms.work.trainings and self.me not in insiders:
            yield from self._against_unlisted(insiders, policy)
        if self.terms.protocol is MPC:
            yield from self._against_computing(policy)

    def _against_unlisted(self, insiders: list[str], policy: Policy) -> Iterator[Objection]:
        """The policy must name each owner whose organisation also coordinates a training."""
        if unlisted := [name for name in insiders if name not in policy.coordinating_owners]:
            yield Objection.needing(
                "coordinating_owners",
                [*policy.coordinating_owners, *unlisted],
                f"one organisation runs both the coordinator and {' and '.join(unlisted)}, and "
                "could solve for this owner's rows",
            )

    def _against_dependence(self, insiders: list[str], holds_out: bool) -> Iterator[Objection]:
        """Check that the job allows these owners' organisation to run the coordinator too."""
        work = self.terms.work
        protocol = self.terms.protocol
        runs_both = f"one organisation runs both the coordinator and {insiders[0]}"
        ways = (
            f"let a third party coordinate, or use paillier and let {self.label_owner} coordinate"
        )
        role: Role = "label owner" if self.label_owner in insiders else "other owners"
        holds_out = holds_out or any(settings.test_fraction > 0 for settings in work.trainings)
        if protocol is None:
            if role != "label owner":
                yield Objection(f"{runs_both}, and would see the predictions; {ways}")
        elif role not in protocol.may_coordinate:
            yield Objection(f"{runs_both}, which {work.protocol} does not allow; {ways}")
        elif role != "label owner" and holds_out:
            yield Objection(f"{runs_both}, and would see the held-out rows' labels; {ways}")

    def _against_computing(self, policy: Policy) -> Iterator[Objection]:
        """Check who computes under mpc, since any two of those three could read every table."""
        dealer = self.label_owner
        owners = self.terms.owners
        evaluator = owners[first_other_owner(owners.index(dealer))]
        if self._belongs(dealer, self.organisations[evaluator]):
            yield Objection(
                f"one organisation runs both {dealer} and {evaluator}, which mpc does not allow; "
                "list another organisation's owner first among those without the label"
            )
        computes = any(
            self._belongs(name, self.organisations[self.me]) for name in (dealer, evaluator)
        )
        if not computes and evaluator not in policy.evaluators:
            reason = f"{evaluator} would compute on its table, which its policy does not allow"
            yield Objection.needing("evaluators", [*policy.evaluators, evaluator], reason)

    def _belongs(self, owner: str, organisation: str) -> bool:
        return category_key(self.organisations[owner]) == category_key(organisation)
