"""Exceptions and warnings."""

from credibly.words import printable_lines


class _Printable(Exception):
    """Messages hold users' names and levels, whose control characters a terminal would obey."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class DataError(ValueError, _Printable):
    """The table can't be used as it is. The message names the cause and the remedy."""


class FormulaError(DataError):
    """A mistake in a formula. Two further lines may show the place, with a mark beneath it."""


class ModelFileError(ValueError, _Printable):
    """The file is not a whole model file that this version can read."""


class FitWarning(UserWarning, _Printable):
    """A result should not be trusted as it is. The message says what to do."""


class EffectWarning(UserWarning, _Printable):
    """The effects that were asked for may mislead. The message names the columns and a remedy."""
