"""The service's messages, the OpenAPI schema that describes them, and the page that shows it."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from jinja2 import Template
from pydantic import BaseModel, ConfigDict, Field

from vertree.parties.serving.desk import MOST_ROWS
from vertree.parties.serving.requests import Cell

MOST_BYTES = 2**20
OPEN_PATHS = ("/health", "/docs", "/openapi.json")
"""These need no token. They show nothing of the model or its data."""

_MEANINGS = {
    401: "The token is missing or wrong.",
    403: "A policy does not allow this. Without a token, only localhost is answered.",
    413: f"The request has over {MOST_BYTES:,} bytes.",
    422: "The request is not JSON of this form, or a value cannot belong to its column.",
    429: "A budget leaves no row of the request with an answer.",
    503: "A party is down. With a Retry-After header, the service is overloaded instead.",
}


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class PredictionRequest(_Message):
    """The rows to score, and what to tell about each."""

    rows: list[dict[str, Cell]] = Field(min_length=1, max_length=MOST_ROWS)
    """Each has the ID and the label owner's own values, or only an ID from its file."""
    probabilities: bool = False
    """Whether to give each class's probability."""
    explain: bool = False
    """Whether to give each column's and each partner's contribution."""


class RowAnswer(_Message):
    """The answer for one row. A field that does not apply is left out."""

    id: str
    """The row's ID."""
    prediction: str | float | None
    """A class or a number. It is null if the row is refused, or an inner join lacks it."""
    probabilities: dict[str, float] = {}
    """Each class's probability."""
    weighted_probabilities: bool = False
    """True if the model was trained with class weights."""
    base: float = 0.0
    """The score before any contribution."""
    why: dict[str, float] = {}
    """The contributions, which add up from the base to the score."""
    matched: bool = False
    """Under a left join, whether every partner had the row."""
    refused: str = ""
    """Why a budget withheld this row's answer."""
    warnings: list[str] = []
    """A sentence for each of the row's values that is unlike training's."""


class Answer(_Message):
    """The answers to a request's rows."""

    job: str
    """The training whose model answered."""
    predictions: list[RowAnswer]
    """One for each row, in the request's order."""


class Refusal(_Message):
    """A request that gets no answer."""

    detail: str
    """The cause."""


class Health(_Message):
    """The service's state."""

    ready: bool
    """Whether requests are being answered."""
    detail: str = ""
    """The cause, if it is that too few IDs match."""


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe these statuses, for a route's `responses`."""
    return {status: {"model": Refusal, "description": _MEANINGS[status]} for status in statuses}


def schema_of(app: FastAPI, needs_token: bool) -> dict[str, Any]:
    """Return the application's OpenAPI schema, with the token that is checked in front of it."""
    schema = app.openapi()
    components = schema["components"]
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    security: list[dict[str, list[str]]] = [{"bearer": []}]
    if not needs_token:
        security.append({})  # This is how OpenAPI says that it is optional.
    for path in schema["paths"].keys() - OPEN_PATHS:
        for operation in schema["paths"][path].values():
            operation["security"] = security
    for message in (RowAnswer, Health):
        # A generated client would fill these in, though they stand only for a field's absence.
        for field in components["schemas"][message.__name__]["properties"].values():
            field.pop("default", None)
    return schema


def page_of(schema: dict[str, Any]) -> str:
    """Return the schema as a page of HTML, which has no script and loads nothing."""
    source = files(__package__).joinpath("templates/docs.html").read_text(encoding="utf-8")
    page: str = Template(source, autoescape=True).render(schema=schema)
    return page
