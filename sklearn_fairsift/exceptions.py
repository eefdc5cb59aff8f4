"""The warnings and errors of this package. Every warning is a :class:`FairsiftWarning`."""

__all__ = [
    "CollapseWarning",
    "DivergenceError",
    "FairsiftWarning",
    "IgnoredColumnWarning",
    "MergedSpellingsWarning",
    "ModelFormatError",
    "NoSensitiveFeaturesWarning",
    "RankWarning",
    "SmallCellWarning",
    "UndefinedRateWarning",
    "WeakRemovalWarning",
]


class FairsiftWarning(UserWarning):
    """Base class of this package's warnings."""


class NoSensitiveFeaturesWarning(FairsiftWarning):
    """``fit`` was given no groups, so it removes nothing."""


class MergedSpellingsWarning(FairsiftWarning):
    """Group names that differ only in case or outer spaces were taken as one group."""


class UndefinedRateWarning(FairsiftWarning):
    """A group has no rows in some class, so one of its rates was left out."""


class SmallCellWarning(FairsiftWarning):
    """A result rests on a group that has few rows in some class."""


class RankWarning(FairsiftWarning):
    """More directions were asked for than the data has."""


class IgnoredColumnWarning(FairsiftWarning):
    """A column of ``X`` cannot be learned from, and was left out."""


class CollapseWarning(FairsiftWarning):
    """The fitted model gives nearly the same output for every row, which looks fair and is useless."""


class WeakRemovalWarning(FairsiftWarning):
    """A fit found little or nothing to remove with, so the groups may stay readable."""


class DivergenceError(ValueError):
    """Training produced values that are not finite."""


class ModelFormatError(ValueError):
    """A saved model comes from a newer release than this one."""
