"""Keeping an owner's HTTP server in step with the `[service]` table of its config."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from vertree.core.errors import InputError, RefusalError
from vertree.core.settings.toml import load
from vertree.parties.admission import version_of
from vertree.parties.config import OwnerConfig, ServiceConfig
from vertree.parties.deployed import DeployedSite
from vertree.parties.serving.desk import Desk

if TYPE_CHECKING:
    from vertree.parties.serving.records import Records

_WATCH_SECONDS = 1.0
_NO_JOB = "-"
"""Stands in the owner's log where a job's name would."""


class Front:
    """Starts, moves and stops the server when the table is added, changed or removed."""

    def __init__(self, site: DeployedSite) -> None:
        self.desk = Desk(self._listen)
        self.url: str | None = None
        self._site = site
        self._lock = threading.Lock()
        self._server = ExitStack()
        self._in_force: ServiceConfig | None = None
        self._records: Records | None = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow the config during the block. If its first table is unfit, that is raised."""
        stopping = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(stopping,), daemon=True)
        self._apply(self._site.config.service)
        watcher.start()
        try:
            yield
        finally:
            stopping.set()
            watcher.join()
            with self._lock:
                self._apply(None)
            if self._records:
                self._records.close()

    def _watch(self, stopping: threading.Event) -> None:
        seen = None
        while not stopping.wait(_WATCH_SECONDS):
            if (version := version_of(self._site.path)) != seen:
                seen = version
                try:
                    self._refresh()
                except InputError as error:
                    self._note(f"cannot take up the changed config: {error}")

    def _listen(self) -> None:
        """Take up the config at once, for a join that is about to open."""
        self._refresh()
        if self.url is None:
            raise RefusalError("its config has no [service] table with an address to listen on")

    def _refresh(self) -> None:
        with self._lock:
            wanted = load(OwnerConfig, self._site.path).service
            if wanted != self._in_force:
                self._apply(wanted)
                self._note(f"the service is at {self.url}" if self.url else "the service is off")

    def _apply(self, wanted: ServiceConfig | None) -> None:
        """Stop any server first, so that an unfit table leaves no laxer one in force."""
        self._server.close()
        self._in_force = None
        self.url = None
        if wanted is None:
            return
        # The web framework is slow to import, and most owners never need it.
        from vertree.parties.serving.http import listening
        from vertree.parties.serving.records import Records

        site = self._site
        if self._records is None:
            self._records = Records(self.desk, site.config.folder, site.metrics.registry)
        server = listening(self.desk, wanted, self._records, self._note)
        self.url = self._server.enter_context(server)
        self._in_force = wanted

    def _note(self, text: str) -> None:
        with suppress(OSError):  # The operator hears it even if the log cannot take it.
            self._site.log(_NO_JOB, "note", text)
