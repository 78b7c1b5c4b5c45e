"""What an owner agrees to take part in. Each refusal says what would have been accepted."""

from collections.abc import Mapping

from pydantic import Field

from vertree.core.errors import RefusalError
from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.mpc.protocol import evaluator_for
from vertree.core.protocols.protocol import PROTOCOLS, ProtocolName, Role
from vertree.core.protocols.terms import JobSettings, Terms
from vertree.core.settings.base import Name, Settings
from vertree.core.tables.table import category_key


class Policy(Settings):
    """Each check raises a `RefusalError`, or returns nothing."""

    protocols: tuple[ProtocolName, ...] = Field(min_length=1)
    max_depth: int = Field(default=6, ge=0, description="0 allows trees of any depth.")
    max_bins: int = Field(default=32, ge=0, description="0 allows a bin for every value.")
    target_bins: int = Field(default=32, ge=0, description="0 allows the target as it is.")
    # Listed rather than bounded. Whoever knows the IDs can work out which rows are held out, and
    # could otherwise ask for two jobs that differ by one chosen row.
    seeds: tuple[int, ...] = Field(default=(0,), min_length=1)
    test_fractions: tuple[float, ...] = Field(default=(0.0, 0.25), min_length=1)
    folds: tuple[int, ...] = Field(default=(0,), min_length=1)
    min_rows: int = Field(default=100, ge=1, description="Common rows, to train or evaluate.")
    jobs_per_dataset: int = Field(default=20, ge=1)
    evaluators: tuple[Name, ...] = Field(
        default=(), description="mpc: the other owners that may compute on this one's table."
    )
    probabilities: bool = Field(default=False, description="They show the label owner the leaf.")

    def check_terms(self, terms: Terms) -> None:
        """Before the owner reads its file."""
        if isinstance(terms.task, JobSettings):
            self._check_training(terms.task)
        elif terms.task.question.probabilities:
            self.check_probabilities()

    def check_probabilities(self) -> None:
        """Before the label owner learns more of a row than its class."""
        if not self.probabilities:
            raise RefusalError(
                "its policy allows no probabilities; that needs probabilities = true"
            )

    def check_model(self, part: OwnerPart) -> None:
        """Before a saved model is used."""
        if part.is_boosted and part.protocol is None and not self.probabilities:
            raise RefusalError(
                "this boosted model shows the label owner each row's score, and its policy allows "
                "no probabilities; that needs probabilities = true"
            )

    def check_computing_roles(
        self, terms: Terms, organisations: Mapping[str, str], me: str, label_owner: int
    ) -> None:
        """Under `mpc`, any two of the three that compute could read all that was handed in."""
        dealer, evaluator = terms.owners[label_owner], terms.owners[evaluator_for(label_owner)]
        of = {name: category_key(organisation) for name, organisation in organisations.items()}
        if of[dealer] == of[evaluator]:
            raise RefusalError(
                f"one organisation runs both {dealer} and {evaluator}, which mpc does not allow; "
                "list another organisation's owner first among those without the label"
            )
        if of[me] not in (of[dealer], of[evaluator]) and evaluator not in self.evaluators:
            raise RefusalError(
                f"{evaluator} would compute on its table, which its policy does not allow; "
                f'that needs evaluators = ["{evaluator}"]'
            )

    def check_rows(self, terms: Terms, common: int) -> None:
        """Once the number of `common` rows is known."""
        if terms.needs_labels and common < self.min_rows:
            raise RefusalError(
                f"{common:,} IDs are common to all owners, and its policy has min_rows = "
                f"{self.min_rows}; each owner's log describes its IDs"
            )

    def check_jobs(self, dataset: str, earlier_jobs: int) -> None:
        """Against the dataset's budget."""
        if earlier_jobs >= self.jobs_per_dataset:
            raise RefusalError(
                f"dataset {dataset} has had the {self.jobs_per_dataset} jobs that its policy's "
                "jobs_per_dataset allows"
            )

    def _check_training(self, job: JobSettings) -> None:
        if job.protocol not in self.protocols:
            raise RefusalError(
                f"its policy allows {' or '.join(self.protocols)}, not {job.protocol}"
            )
        for name in ("max_depth", "max_bins", "target_bins"):
            asked, limit = getattr(job.tree, name), getattr(self, name)
            # Allowing a protocol whose default is the exact target allows that too.
            is_exact_target = (
                name == "target_bins" and asked == PROTOCOLS[job.protocol].target_bins == 0
            )
            if limit and not 0 < asked <= limit and not is_exact_target:
                raise RefusalError(
                    f"its policy allows {name} up to {limit}, not {asked or 'unlimited'}"
                )
        listed = {"seed": self.seeds, "test_fraction": self.test_fractions, "folds": self.folds}
        for name, values in listed.items():
            if getattr(job, name) not in values:
                raise RefusalError(f"its policy allows {name} {' or '.join(map(str, values))}")


def check_independence(
    terms: Terms,
    coordinator: str,
    organisations: Mapping[str, str],
    label_owner: str,
    holds_out: bool = False,
) -> None:
    """Refuse a coordinator whose organisation could combine its view with an owner's keys."""
    insiders = [
        owner
        for owner in terms.owners
        if category_key(organisations[owner]) == category_key(coordinator)
    ]
    if not insiders:
        return
    runs_both = f"one organisation runs both the coordinator and {insiders[0]}"
    ways = f"let a third party coordinate, or use paillier and let {label_owner} coordinate"
    role: Role = "label owner" if label_owner in insiders else "other owners"
    has_test_fraction = isinstance(terms.task, JobSettings) and terms.task.test_fraction > 0
    if terms.protocol is None:
        if role != "label owner":
            raise RefusalError(f"{runs_both}, and would see the predictions; {ways}")
    elif role not in terms.protocol.may_coordinate:
        raise RefusalError(f"{runs_both}, which {terms.task.protocol} does not allow; {ways}")
    elif role != "label owner" and (holds_out or has_test_fraction):
        raise RefusalError(f"{runs_both}, and would see the held-out rows' labels; {ways}")
