"""How an owner's file is read. Descriptions double as command-line help."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from vertree.core.settings.base import Settings, Texts, Weight

IdKind = Literal["phone", "email", "digits", "text"]


class ReadSettings(Settings):
    """What a file cannot say about itself."""

    id: Texts = Field(default=(), description="The ID column. Repeat for a composite key.")
    id_kind: IdKind | dict[str, IdKind] | None = Field(
        default=None,
        description="Match IDs however they are typed. For one of a key's columns: COLUMN=KIND.",
    )
    region: str | None = Field(
        default=None, description="The country of phone numbers that name none, such as GB."
    )
    skip_bad_ids: bool = Field(
        default=False, description="Leave out the rows whose ID is empty or not of its id_kind."
    )
    latest: Texts = Field(
        default=(),
        description="Of several rows with one ID, keep the last by this column. "
        "Repeat to break ties.",
    )
    label: str | None = Field(default=None, description="The column to predict.")
    positive: str | None = Field(default=None, description="The class that thresholds refer to.")
    weight: str | None = Field(default=None, description="A column of row weights.")
    exposure: str | None = Field(
        default=None, description="Poisson loss: a column of how long each row was observed."
    )
    hold_out: dict[str, str] = Field(
        default={}, description="Hold out the rows that pass a test: 'COLUMN >= 2024-01-01'."
    )
    group: str | Literal[False] | None = Field(
        default=None,
        description="A column whose rows are held out together, or false for none. "
        "Default: of a key's several columns, the one with the most values.",
    )
    monotone: dict[str, Literal["rising", "falling"]] = Field(
        default={},
        description="boost: how the score must follow a column: COLUMN=rising or falling.",
    )
    noise: dict[str, Weight] = Field(
        default={}, description="Randomise a column or the label before any job: COLUMN=EPSILON."
    )
    ignore: Texts = Field(default=(), description="A column to leave out.")
    categorical: Texts = Field(default=(), description="A column to read as categories.")
    reasons: dict[str, Texts] = Field(
        default={}, description="A name that the label owner may see for some columns: NAME=A,B."
    )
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
    ordinal: dict[str, Texts] = Field(
        default={}, description="Categories to split by threshold, lowest first: COLUMN=A,B,C."
    )
    keep_case: Texts = Field(default=(), description="A column in which AA and aa differ.")
    fold_case: Texts = Field(default=(), description="A column in which AA and aa are one value.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, where the file cannot settle it."
    )
    dates: Literal["day_first", "month_first", "year_first"] | None = Field(
        default=None, description="How to read 01/02/2024, where the column cannot settle it."
    )
    century: int | None = Field(
        default=None,
        ge=100,
        le=9900,
        description="The first of the hundred years that two-digit years lie in, such as 1930.",
    )
    zones: dict[str, str] = Field(
        default={}, description="What a time zone's name means: IST=+05:30, or IST=Asia/Kolkata."
    )
    accept_drift: Texts = Field(
        default=(),
        description="A column that may have far more gaps or new values than in training.",
    )
    sheet: str | None = Field(default=None, description="The Excel sheet.")
    query: str | None = Field(default=None, description="The SQL that gives a database's table.")

    @field_validator("id_kind", mode="before")
    @classmethod
    def _check_id_kind(cls, id_kind: object) -> object:
        for kind in id_kind.values() if isinstance(id_kind, dict) else [id_kind]:
            if kind is not None and kind not in get_args(IdKind):
                raise ValueError("should be 'phone', 'email', 'digits' or 'text'")
        return id_kind

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: str | None) -> str | None:
        if region is None:
            return None
        from phonenumbers import SUPPORTED_REGIONS  # It is slow to import.

        if region.upper() not in SUPPORTED_REGIONS:
            raise ValueError("should be a country's two-letter ISO code, such as GB or US")
        return region.upper()

    @field_validator("group", mode="before")
    @classmethod
    def _check_group(cls, group: object) -> object:
        if group is True or not isinstance(group, str | int | None):
            raise ValueError("should name one column, or be false")
        return group

    @field_validator("ordinal")
    @classmethod
    def _check_ordinal(cls, ordinal: dict[str, Texts]) -> dict[str, Texts]:
        for name, values in ordinal.items():
            distinct = {value.strip() for value in values} - {""}
            if not values or len(distinct) < len(values):
                raise ValueError(f"should list each value of {name!r} once, and none that is empty")
        return ordinal
