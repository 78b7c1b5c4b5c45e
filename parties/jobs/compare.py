"""An owner's side of a comparison."""

from vertree.core.protocols.jobs.compare import Comparison
from vertree.parties.jobs.opening import Opening
from vertree.parties.jobs.train import begin_with_dataset
from vertree.parties.protocols.mpc import MpcOwner


def take_part(comparison: Comparison, opening: Opening) -> None:
    """Read this owner's dataset, and hand it in once for all the models."""
    job, dataset = begin_with_dataset(comparison, opening)
    MpcOwner(job).compare(comparison, dataset)
