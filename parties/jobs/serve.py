"""An owner's side of one join of a service."""

from vertree.core.protocols.jobs.serve import Service
from vertree.parties.jobs.opening import Opening
from vertree.parties.serving.program import serve


def take_part(service: Service, opening: Opening) -> None:
    """Read this owner's file, and help answer requests until the coordinator ends the join."""
    job, part, table = opening.begin_with_model(service, labelled=False)
    serve(job, service.question, part, table)
