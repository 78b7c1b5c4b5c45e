"""What every request passes before and after its route: the token, the clock and the records."""

import re
import time
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vertree.core.settings.base import LOOPBACK
from vertree.parties.serving.application import refusal, refusal_for
from vertree.parties.serving.connections import Listener
from vertree.parties.serving.credentials import Tokens
from vertree.parties.serving.desk import OverloadError
from vertree.parties.serving.records import Records, Visit
from vertree.parties.serving.schema import MOST_BYTES, OPEN_PATHS

_PATHS = ("/predict", "/metrics", *OPEN_PATHS)
_PORT = re.compile(r":[0-9]*$")


class Door:
    """Middleware that refuses a stranger before reading its body, and records every request."""

    def __init__(
        self, app: ASGIApp, tokens: Tokens | None, listener: Listener, records: Records
    ) -> None:
        self._app = app
        self._tokens = tokens
        self._listener = listener
        self._records = records

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        started = time.perf_counter()
        client = scope["client"] or ("", 0)  # A client that has gone already has no address.
        visit = Visit(client[0], scope["path"] if scope["path"] in _PATHS else "other")
        scope["state"]["visit"] = visit
        has_arrived = False
        is_abandoned = False
        our_turn = ExitStack()
        response: list[Message] = []

        async def take() -> Message:
            nonlocal has_arrived, is_abandoned
            message = await receive()
            if message["type"] == "http.disconnect":
                is_abandoned = True
            if not has_arrived and not message.get("more_body"):
                has_arrived = True
                our_turn.enter_context(self._listener.answering(client))
            return message

        async def keep(message: Message) -> None:
            response.append(message)

        try:
            with our_turn:
                await (self._objection(scope, visit) or self._app)(scope, take, keep)
            if response[0]["status"] == 413:  # The framework's text names no limit, and is no JSON.
                response.clear()
                detail = f"a request may have up to {MOST_BYTES:,} bytes"
                await refusal(visit, 413, "too_large", detail)(scope, take, keep)
            visit.status = response[0]["status"]
            if is_abandoned:  # The framework takes half a body for a malformed one.
                visit.status = 408
                visit.refusal = "half_sent"
        finally:
            self._records.add(visit, time.perf_counter() - started)
        if has_arrived:
            for message in response:
                await send(message)
            return
        # Closing on a client that is still sending would reset it before it reads the reason.
        for message in response:
            await send({**message, "more_body": True})
        while (await receive()).get("more_body"):
            pass
        self._listener.restart_clock(client)
        await send({"type": "http.response.body"})

    def _objection(self, scope: Scope, visit: Visit) -> Response | None:
        headers = Headers(scope=scope)
        if self._tokens is None:
            # A web page could otherwise reach loopback under a name of its own.
            if _PORT.sub("", headers.get("host", "")).strip("[]").lower() not in LOOPBACK:
                detail = "without a token, only requests to localhost are answered"
                return refusal(visit, 403, "host", detail)
        elif visit.path not in OPEN_PATHS and not self._tokens.accept(
            headers.get("authorization", "")
        ):
            detail = "send the service's token as Authorization: Bearer TOKEN"
            response = refusal(visit, 401, "token", detail)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if visit.path == "/predict" and self._listener.is_crowded:
            return refusal_for(visit, OverloadError())
        return None
