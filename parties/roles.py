"""Which organisations may hold which roles in one job."""

from collections.abc import Mapping
from dataclasses import dataclass

from vertree.core.errors import RefusalError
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

    def check(self, policy: Policy, holds_out: bool = False) -> None:
        """Raise a `RefusalError` if one organisation could combine two views to this one's harm."""
        insiders = [name for name in self.terms.owners if self._belongs(name, self.coordinator)]
        if insiders:
            self._check_independence(insiders, holds_out)
        if self.terms.work.trainings and self.me not in insiders:
            self._check_listed(insiders, policy)
        if self.terms.protocol is MPC:
            self._check_computing(policy)

    def _check_listed(self, insiders: list[str], policy: Policy) -> None:
        """The policy must name each owner whose organisation also coordinates a training."""
        for name in insiders:
            if name not in policy.coordinating_owners:
                raise RefusalError(
                    f"one organisation runs both the coordinator and {name}, and could solve for "
                    f'this owner\'s rows; that needs coordinating_owners = ["{name}"]'
                )

    def _check_independence(self, insiders: list[str], holds_out: bool) -> None:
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
                raise RefusalError(f"{runs_both}, and would see the predictions; {ways}")
        elif role not in protocol.may_coordinate:
            raise RefusalError(f"{runs_both}, which {work.protocol} does not allow; {ways}")
        elif role != "label owner" and holds_out:
            raise RefusalError(f"{runs_both}, and would see the held-out rows' labels; {ways}")

    def _check_computing(self, policy: Policy) -> None:
        """Check who computes under mpc, since any two of those three could read every table."""
        dealer = self.label_owner
        owners = self.terms.owners
        evaluator = owners[first_other_owner(owners.index(dealer))]
        if self._belongs(dealer, self.organisations[evaluator]):
            raise RefusalError(
                f"one organisation runs both {dealer} and {evaluator}, which mpc does not allow; "
                "list another organisation's owner first among those without the label"
            )
        computes = any(
            self._belongs(name, self.organisations[self.me]) for name in (dealer, evaluator)
        )
        if not computes and evaluator not in policy.evaluators:
            raise RefusalError(
                f"{evaluator} would compute on its table, which its policy does not allow; "
                f'that needs evaluators = ["{evaluator}"]'
            )

    def _belongs(self, owner: str, organisation: str) -> bool:
        return category_key(self.organisations[owner]) == category_key(organisation)
