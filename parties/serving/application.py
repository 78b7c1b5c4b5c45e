"""The service's routes: from a request's JSON to the desk, and from its answers back."""

import asyncio
import time
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.predictions import Question
from vertree.parties.serving.desk import Desk, ExhaustedError, OverloadError, UnavailableError
from vertree.parties.serving.records import Records, Visit
from vertree.parties.serving.schema import (
    MOST_BYTES,
    Answer,
    Health,
    PredictionRequest,
    page_of,
    refusals,
    schema_of,
)
from vertree.parties.withholding import TOO_FEW_MATCH

T = TypeVar("T")

PATIENCE_SECONDS = 4.0
"""A request whose turn has not come by then is refused as overload."""

_GLANCE_SECONDS = 0.25
_FEW_CELLS = 500
"""Reading no more than these takes so little time that other requests can wait for it."""
_REFUSALS = {
    OverloadError: (503, "overload"),
    UnavailableError: (503, "unavailable"),
    ExhaustedError: (429, "budget"),
    RefusalError: (403, "policy"),
    InputError: (422, "invalid"),
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


def application(desk: Desk, records: Records, readers: Executor, needs_token: bool) -> FastAPI:
    """Build the application that passes requests to `desk`. The `readers` read the large ones."""
    app = FastAPI(
        title="vertree",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MOST_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )

    @app.post("/predict", response_model=Answer, responses=refusals(401, 403, 413, 422, 429, 503))
    async def predict(asked: PredictionRequest, request: Request) -> JSONResponse:
        """Score each row."""
        visit: Visit = request.state.visit
        visit.rows = len(asked.rows)
        job, answers = await _answers(desk, readers, asked)
        visit.job = job
        visit.withheld_rows = sum("refused" in answer for answer in answers)
        visit.warned_rows = sum("warnings" in answer for answer in answers)
        return JSONResponse({"job": job, "predictions": answers})

    not_ready = {"model": Health, "description": "Requests are not being answered."}

    @app.get("/health", response_model=Health, responses=refusals(403) | {503: not_ready})
    async def health() -> JSONResponse:
        """Say whether requests are being answered."""
        if desk.too_few_match:
            return JSONResponse({"ready": False, "detail": TOO_FEW_MATCH}, 503)
        is_ready = desk.is_ready
        return JSONResponse({"ready": is_ready}, 200 if is_ready else 503)

    @app.get("/metrics", responses=_as_json(refusals(401, 403)), response_class=PlainTextResponse)
    def metrics() -> PlainTextResponse:
        """Give the service's and its owner's metrics, in Prometheus's format."""
        return PlainTextResponse(records.exposition(), media_type="text/plain; version=0.0.4")

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(page_of(app.openapi()), headers=_PAGE_HEADERS)

    @app.exception_handler(VertreeError)
    async def refused(request: Request, error: VertreeError) -> JSONResponse:
        return refusal_for(request.state.visit, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return refusal_for(request.state.visit, InputError(_fault_in(error)))

    @app.exception_handler(400)
    async def unreadable(request: Request, error: Exception) -> JSONResponse:
        return refusal_for(request.state.visit, InputError("the body is not JSON in UTF-8"))

    app.openapi_schema = schema_of(app, needs_token)
    return app


def refusal(visit: Visit, status: int, cause: str, detail: str) -> JSONResponse:
    """Return the response that tells the client the `detail`. Only the `cause` is recorded."""
    visit.refusal = cause
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


def refusal_for(visit: Visit, error: VertreeError) -> JSONResponse:
    """Return the response that stands for this error."""
    status, cause = next(found for kind, found in _REFUSALS.items() if isinstance(error, kind))
    response = refusal(visit, status, cause, str(error))
    if isinstance(error, OverloadError):
        response.headers["Retry-After"] = "1"
    return response


def _as_json(responses: dict[int | str, dict[str, Any]]) -> dict[int | str, dict[str, Any]]:
    """Describe refusals as JSON, where FastAPI would give them the route's own media type."""
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
    return {
        status: {"description": response["description"], "content": content}
        for status, response in responses.items()
    }


def _fault_in(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):  # FastAPI parses only a body that is declared to be JSON.
        return "send the header Content-Type: application/json, as curl does with --json"
    fault = error.errors()[0]
    place = fault["loc"]
    if place[:2] == ("body", "rows") and len(place) > 3:
        return f"row {place[2] + 1}: {place[3]} must be one value"
    return f"{'.'.join(map(str, place))}: {fault['msg']}"


async def _answers(
    desk: Desk, readers: Executor, asked: PredictionRequest
) -> tuple[str, list[dict[str, Any]]]:
    """Return the job that answered, and its answer for each row. Raises the reason for none."""
    question = Question(probabilities=asked.probabilities, explain=asked.explain)
    while True:
        deadline = time.monotonic() + PATIENCE_SECONDS
        counter = desk.counter_for(len(asked.rows), question)
        if sum(map(len, asked.rows)) <= _FEW_CELLS:
            applicants = counter.reader.read(asked.rows)
        else:
            reading = readers.submit(counter.reader.read, asked.rows)
            applicants = await _outcome(reading, desk, deadline)
        if ticket := desk.submit(counter, applicants, question):
            try:
                with suppress(UnavailableError):  # A newer join may have taken over.
                    return counter.job, await _outcome(ticket.answers, desk, deadline)
            finally:
                desk.withdraw(counter, ticket)


async def _outcome(work: Future[T], desk: Desk, deadline: float) -> T:
    """Wait for the work, for as long as the parties answer. It has to begin by the `deadline`."""
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The server may have stopped.
            loop.call_soon_threadsafe(woken.set)

    work.add_done_callback(wake)
    while True:
        glance = loop.call_later(_GLANCE_SECONDS, woken.set)
        await woken.wait()
        woken.clear()
        glance.cancel()
        if work.done():
            return work.result()
        if not desk.is_ready:
            work.cancel()
            raise UnavailableError("the coordinator or another owner does not answer")
        if time.monotonic() > deadline and work.cancel():
            raise OverloadError
