"""The label owner's HTTP server, on a thread of its own."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import uvicorn

from vertree.core.errors import InputError
from vertree.parties.config import ServiceConfig
from vertree.parties.serving.application import application
from vertree.parties.serving.connections import Listener
from vertree.parties.serving.credentials import ServerCertificate, Tokens
from vertree.parties.serving.desk import Desk
from vertree.parties.serving.door import Door
from vertree.parties.serving.records import Records

_SWEEP_SECONDS = 0.5
_SECONDS_BETWEEN_NOTES = 60.0


@contextmanager
def listening(
    desk: Desk, config: ServiceConfig, records: Records, note: Callable[[str], None]
) -> Iterator[str]:
    """Answer while the block lasts, and yield the service's URL. `note` tells the operator."""
    tokens = Tokens(config.token_file, note) if config.token_file else None
    host, _, port = config.listen.rpartition(":")
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(Listener(host, int(port)))
        except OSError as error:
            raise InputError(f"cannot serve on {config.listen}: {error.strerror}") from None
        # More threads would only take the interpreter from the one that computes the answers.
        readers = stack.enter_context(ThreadPoolExecutor(1))
        app = application(desk, records, readers, needs_token=tokens is not None)
        settings = uvicorn.Config(
            Door(app, tokens, listener, records),
            log_config=None,
            log_level="error",  # It warns of each malformed request.
            access_log=False,
            proxy_headers=False,  # The listener knows a connection by its true address.
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        if config.certificate and config.key:
            certificate = ServerCertificate(config.certificate, config.key, note)
            settings.ssl_context_factory = lambda *_: certificate.context
        settings.load()
        server = uvicorn.Server(settings)
        url = f"{'https' if config.key else 'http'}://{host}:{listener.getsockname()[1]}"
        # It has to be asyncio's own loop, since uvloop would not call the listener's `accept`.
        running = _serve(server, listener, note)
        thread = threading.Thread(target=asyncio.run, args=(running,), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(3)


async def _serve(server: uvicorn.Server, listener: Listener, note: Callable[[str], None]) -> None:
    """Run the server until it is told to exit, and close overdue connections meanwhile."""
    quiet_until = 0.0

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """Give the system's errors, which come in floods, one line now and then."""
        nonlocal quiet_until
        if not isinstance(error := context.get("exception"), OSError):
            loop.default_exception_handler(context)
        elif time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _SECONDS_BETWEEN_NOTES
            note(f"the service cannot take a connection: {error}")

    asyncio.get_running_loop().set_exception_handler(report)
    serving = asyncio.create_task(server.serve([listener]))
    while not serving.done():
        await asyncio.wait([serving], timeout=_SWEEP_SECONDS)
        listener.close_overdue()
    serving.result()
