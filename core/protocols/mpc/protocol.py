"""`mpc` as the registry knows it."""

from vertree.core.crypto.masked.products import kernel_bits
from vertree.core.protocols.protocol import Protocol
from vertree.core.settings.training import TrainingSettings

MAX_BINS = 256
MAX_BOOSTED_DEPTH = 12


def _objection(settings: TrainingSettings) -> str | None:
    tree = settings.tree
    if tree.is_boosting and tree.max_depth > MAX_BOOSTED_DEPTH:
        return f"mpc boosts complete trees, so its max_depth is at most {MAX_BOOSTED_DEPTH}"
    if not tree.is_boosting and tree.learner != "cart":
        return f"mpc serves cart and boost, but not {tree.learner}"
    if not 0 < tree.max_bins <= MAX_BINS:
        return (
            f"mpc serves max_bins up to {MAX_BINS}, not {tree.max_bins or 'a bin for every value'}"
        )
    return None


def _machinery() -> dict[str, str]:
    bits = kernel_bits()
    return {"matrix_product": f"C kernel, {bits}-bit vectors" if bits else "BLAS"}


MPC = Protocol(
    owner_half="vertree.parties.protocols.mpc:MpcOwner",
    coordinator_half="vertree.coordinator.protocols.mpc:MpcCoordinator",
    has_own_jobs=True,
    seen_by_role={
        "label owner": "a verdict in rounded figures: no split, no leaf",
        "other owners": "sizes and about how many rows matched: no ID, no split",
        "coordinator": "which hashed IDs match, the model in numbers, and unnamed test scores",
    },
    discloses={
        "Label": "to all, the number of classes, whether rows are weighted or held out, and how "
        "many any sample stands for",
        "Columns": "to the three that compute, each column's number of bins, and its minimums",
        "Grouping": "to the coordinator, which columns share a name in its reasons",
        "PaddedColumn": "to the label owner, its table in a secret order and under one-time pads",
        "Allowance": "",
        "Request": "to the coordinator, a keyed hash of each ID that is asked about",
        "Freshness": "",
        "Uniform": "",
        "Disclosed": "",  # Each is logged under its own name.
    },
    counts_only=False,
    shows_tables=False,
    target_bins=0,
    regroups=True,
    serves_all_of_boosting=True,
    objection=_objection,
    machinery=_machinery,
)
