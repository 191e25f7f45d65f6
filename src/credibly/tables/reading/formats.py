"""How a table was read. It is saved with the model, so that later files are read the same way."""

from dataclasses import dataclass

from credibly.storage.state import stored


@stored("column_format")
@dataclass(frozen=True)
class ColumnFormat:
    name: str
    kind: str  # "number", "date", "text", or "empty" for a column without a value
    unit: str = ""  # the sign or word beside the numbers, such as "%", "$" or "kg"
    size: float = 0.0  # their geometric mean, to one digit: it tells 0.25 from 25 if % is lost
    spellings: tuple[str, ...] = ()  # of each common category; other spellings are changed to it
    literal: tuple[str, ...] = ()  # marks such as "NA" that are categories here, and not missing
    code_width: int = 0  # of zero-padded codes, to restore zeros that a spreadsheet dropped
    zoned: bool | None = None  # whether times had a time zone; None if that is not known
    zone: str = ""  # theirs, or "UTC" for several; "" if they are given in UTC, without a zone


@stored("table_format")
@dataclass(frozen=True)
class TableFormat:
    """The columns of a table and the conventions of its file; None where the file showed none."""

    columns: tuple[ColumnFormat, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    na: tuple[str, ...] = ()
    has_header: bool = True
    encoding: str | None = None
    last_year: int | None = None
    not_na: tuple[str, ...] = ()
    totals: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)
