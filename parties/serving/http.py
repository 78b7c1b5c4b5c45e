"""The label owner's HTTP interface."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.predictions import Question
from vertree.core.system.files import read_bytes
from vertree.parties.config import LOOPBACK, ServiceConfig
from vertree.parties.serving.desk import MOST_ROWS, Desk, ExhaustedError, UnavailableError
from vertree.parties.serving.requests import Cell
from vertree.parties.withholding import TOO_FEW_MATCH

MOST_BYTES = 2**20
_PATIENCE_SECONDS = 4.0
_STATUSES = {UnavailableError: 503, ExhaustedError: 429, RefusalError: 403, InputError: 422}


class PredictionRequest(BaseModel):
    """Each row has the ID and the label owner's own values, or only an ID from its file."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[dict[str, Cell]] = Field(min_length=1, max_length=MOST_ROWS)
    probabilities: bool = False
    explain: bool = False


def application(desk: Desk) -> FastAPI:
    """Build the application that passes requests to `desk`. Its OpenAPI page is at /docs."""
    app = FastAPI(title="vertree", version="1", redoc_url=None)

    @app.post("/predict")
    async def predict(request: PredictionRequest) -> JSONResponse:
        """A prediction for each row, which is null if the model needs a partner that lacks it."""
        question = Question(probabilities=request.probabilities, explain=request.explain)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while True:
                    ticket = desk.submit(request.rows, question)
                    with suppress(UnavailableError):  # A newer join may have taken over.
                        return JSONResponse(
                            {"predictions": await asyncio.wrap_future(ticket.answers)}
                        )
        except TimeoutError:
            raise UnavailableError("the coordinator or another owner does not answer") from None

    @app.get("/health")
    async def health() -> JSONResponse:
        """200 if requests are being answered, and otherwise 503."""
        if desk.too_few_match:
            return JSONResponse({"ready": False, "detail": TOO_FEW_MATCH}, 503)
        return JSONResponse({"ready": (is_ready := desk.is_ready)}, 200 if is_ready else 503)

    @app.exception_handler(VertreeError)
    async def refused(request: Any, error: VertreeError) -> JSONResponse:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        return _error(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Any, error: RequestValidationError) -> JSONResponse:
        fault = error.errors()[0]
        if fault["loc"][:2] == ("body", "rows") and len(fault["loc"]) > 3:
            return _error(422, f"row {fault['loc'][2] + 1}: {fault['loc'][3]} must be one value")
        return _error(422, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")

    return app


class _Door:
    """Middleware that refuses unauthorised or oversized requests, without keeping their bodies."""

    def __init__(self, app: ASGIApp, token: bytes | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = self._objection(scope)
        discarded = 0
        # Closing on a client that is still sending would reset it before it reads the reason.
        while objection and discarded < 64 * MOST_BYTES:
            piece = await receive()
            if not piece.get("more_body"):
                break
            discarded += len(piece["body"])
        await (objection or self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token is None:
            # A web page could otherwise reach loopback under a name of its own.
            if urlsplit(f"//{headers.get('host', '')}").hostname not in LOOPBACK:
                return _error(403, "without a token, only requests to localhost are answered")
        elif scope["path"] == "/predict":
            shown = headers.get("authorization", "").encode("latin-1")
            if not secrets.compare_digest(shown, b"Bearer " + self._token):
                return _error(401, "send the service's token as Authorization: Bearer TOKEN")
        if "transfer-encoding" in headers:
            return _error(411, "a request needs a Content-Length")
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return _error(413, f"a request may have up to {MOST_BYTES:,} bytes")
        return None


@contextmanager
def listening(desk: Desk, config: ServiceConfig) -> Iterator[str]:
    """Answer while the block lasts. Yields the service's URL."""
    token = read_bytes(config.token_file).strip() if config.token_file else None
    if token is not None and len(token) < 16:
        raise InputError(f"{config.token_file} must hold a token of at least 16 characters")
    settings = uvicorn.Config(
        _Door(application(desk), token),
        ssl_certfile=config.certificate,
        ssl_keyfile=config.key,
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    host, _, port = config.listen.rpartition(":")
    try:
        settings.load()
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        raise InputError(
            f"cannot serve on {config.listen}, or with that TLS key: {error.strerror}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"{'https' if config.key else 'http'}://{host}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(3)
        listener.close()


def _error(status: int, text: str) -> JSONResponse:
    return JSONResponse({"detail": text.encode(errors="replace").decode()}, status)
