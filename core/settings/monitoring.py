"""The `[metrics]` table of a deployed party's config."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from vertree.core.settings.base import LOOPBACK, Address, Settings


class MetricsConfig(Settings):
    """Where a party offers its metrics. They are for its own operator, so they stay on its host."""

    listen: Address | None = Field(default=None, description="A loopback address to scrape.")
    file: Path | None = Field(default=None, description="For node_exporter's textfile collector.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.listen or self.file):
            raise ValueError("set listen or file")
        if self.listen and self.listen.rpartition(":")[0].strip("[]") not in LOOPBACK:
            raise ValueError(
                "listen must be on loopback, since it has no TLS or token; to be scraped from "
                "another host, set file and let node_exporter serve it"
            )
        return self
