"""Exceptions and warnings."""


class DataError(ValueError):
    """The table can't be used as it is. The message names the cause and the remedy."""


class FormulaError(DataError):
    """A mistake in a formula. Two further lines may show the place, with a mark beneath it."""


class ModelFileError(ValueError):
    """The file is not a whole model file that this version can read."""


class FitWarning(UserWarning):
    """A result should not be trusted as it is. The message says what to do."""


class EffectWarning(UserWarning):
    """The effects that were asked for may mislead. The message names the columns and a remedy."""
