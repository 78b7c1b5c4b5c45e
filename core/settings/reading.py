"""How an owner's file is read. Descriptions double as command-line help."""

from typing import Literal

from pydantic import (
    Field,
)

from vertree.core.settings.base import Settings, Texts


class ReadSettings(Settings):
    """What a file cannot say about itself."""

    id: Texts = Field(default=(), description="The ID column. Repeat for a composite key.")
    label: str | None = Field(default=None, description="The column to predict.")
    ignore: Texts = Field(default=(), description="A column to leave out.")
    categorical: Texts = Field(default=(), description="A column to read as categories.")
    encoding: str = Field(
        default="utf-8", description="Of a text file without a byte order mark, such as cp1252."
    )
    header: bool = Field(default=True, description="Without one, columns are named 1, 2, …")
    columns: Texts = Field(default=(), description="Names for a file without a header.")
    missing: Texts | dict[str, Texts] | None = Field(
        default=None, description="A text that means missing: TEXT, or COLUMN=TEXT."
    )
    rename: dict[str, dict[str, str]] = Field(
        default={}, description="Read one value as another: COLUMN:OLD=NEW."
    )
    order: dict[str, Texts] = Field(
        default={}, description="A column's categories, in order: COLUMN=A,B,C."
    )
    keep_case: Texts = Field(default=(), description="A column in which AA and aa differ.")
    fold_case: Texts = Field(default=(), description="A column in which AA and aa are one value.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, where the file cannot settle it."
    )
    dates: Literal["day_first", "month_first"] | None = Field(
        default=None, description="How to read 01/02/2024, where the column cannot settle it."
    )
    accept_drift: Texts = Field(
        default=(),
        description="A column that may have far more gaps or new values than in training.",
    )
    sheet: str | None = Field(default=None, description="The Excel sheet.")
