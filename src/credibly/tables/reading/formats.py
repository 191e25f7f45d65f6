"""How a table was read. It is saved with the model, so that later files are read the same way."""

from dataclasses import dataclass

from credibly.storage.state import stored


@stored("column_format")
@dataclass(frozen=True)
class ColumnFormat:
    """How one column was read.

    Attributes:
        kind: "number", "date", "text", or "empty" for a column without a value.
        unit: The sign or word that stood beside the numbers, such as "%", "$" or "kg".
        size: The numbers' typical magnitude, to one digit. It tells 0.25 from 25 when only one of
            two files has percent signs.
        spellings: The spelling of each common category, which other spellings are changed to.
        literal: Marks that mean "missing" elsewhere but are categories here, such as "NA".
        code_width: The length of zero-padded codes, to restore zeros that a spreadsheet dropped.
    """

    name: str
    kind: str
    unit: str = ""
    size: float = 0.0
    spellings: tuple[str, ...] = ()
    literal: tuple[str, ...] = ()
    code_width: int = 0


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

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)
