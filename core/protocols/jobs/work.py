"""What every kind of job declares about itself, so that no other module asks which kind it is."""

from dataclasses import dataclass
from types import UnionType
from typing import ClassVar, Literal

from vertree.core.model.parts import OwnerPart, Record
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS

Consent = Literal["values", "serving", "explanations", "probabilities"]
"""A switch in an owner's policy, which is off unless its operator sets it."""


@dataclass(frozen=True)
class AnswerCharge:
    """Whose budget pays for a job's answers, and the threshold with which they are given."""

    model_job: str
    """The training that made the model."""
    threshold: float | None


class Work(Record):
    """What a job is to do. Each kind of job is a subclass, whose fields are part of the terms.

    A kind also has a literal `kind` field as its tag, a `join`, and the name of its `protocol`.
    It is listed in `AnyWork` in terms.py.
    """

    owner_side: ClassVar[str]
    """The `module:name` of an owner's program, a function of this work and an `Opening`."""
    coordinator_side: ClassVar[str]
    """The `module:name` of the coordinator's program, a subclass of `CoordinatorSide`."""

    product: ClassVar[type | UnionType | None]
    """The type of what an owner stores from the job, or None if no owner stores anything."""
    product_event: ClassVar[str]
    """For a product other than a model's part, the event under which a deployed owner logs it."""

    trains_or_evaluates: ClassVar[bool]
    """Whether the job counts as a training or an evaluation.

    If so it works on the labelled rows, needs a policy's `min_rows`, and is charged to the
    dataset's `jobs_per_dataset`.
    """

    opens_model: ClassVar[bool] = False
    """Whether the label owner gets a copy of the model, which every partner must have granted."""

    def model_post_init(self, context: object) -> None:
        """Count the tag as given, so that it is written even where defaults are left out."""
        self.model_fields_set.add("kind")

    @property
    def trainings(self) -> tuple[JobSettings, ...]:
        """The settings of each model that the job trains, all of which a policy must allow."""
        return ()

    @property
    def rehearsed(self) -> "Work | None":
        """The work that policies judge in place of this one, which then only lists objections."""
        return None

    def jobs_charged(self, owners: int) -> int:
        """How many of `jobs_per_dataset` it takes among so many owners, if it takes any."""
        return 1

    @property
    def is_charged_already(self) -> bool:
        """Whether it carries on an earlier job, and so takes no more of `jobs_per_dataset`."""
        return False

    @property
    def consents(self) -> tuple[Consent, ...]:
        """The switches that a policy must have on, in the order in which they are checked."""
        return ()

    @property
    def shows_tables(self) -> bool:
        """Whether some party sees sums by column and bin, which is charged to `table_jobs`."""
        return any(PROTOCOLS[settings.protocol].shows_tables for settings in self.trainings)

    @property
    def makes_matrix(self) -> bool:
        """Whether it grows trees under `mpc`, on a matrix that a party may keep on its cluster."""
        return any(settings.protocol == "mpc" for settings in self.trainings)

    @property
    def used_model(self) -> str | None:
        """The training whose saved model the job uses, if it uses one."""
        return None

    @property
    def departed(self) -> tuple[str, ...]:
        """The partners that trained the job's model, and that the job does without."""
        return ()

    @property
    def segmented_by(self) -> str | None:
        """The label owner's column by whose values the coordinator gets figures, if any."""
        return None

    def shows_scores_of(self, part: OwnerPart) -> bool:
        """Whether using the model of this part shows each row's class scores, even unasked."""
        return False

    @property
    def answers_about_people(self) -> bool:
        """Whether the label owner may learn an answer for each row, rather than only figures."""
        return False

    @property
    def needs_approval(self) -> bool:
        """Whether each partner must have approved the training whose model the job uses."""
        return self.answers_about_people

    @property
    def answer_kind(self) -> str:
        """In words, what the label owner gets for each row, if it `answers_about_people`."""
        return "nothing"

    @property
    def answer_charge(self) -> AnswerCharge | None:
        """Where the job's answers are counted. It is None unless it `answers_about_people`."""
        return None
