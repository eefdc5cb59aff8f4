"""The warnings and errors of this package. Every warning is a :class:`FairsiftWarning`."""

__all__ = [
    "CollapseWarning",
    "ColumnDriftWarning",
    "DivergenceError",
    "FairsiftWarning",
    "IgnoredColumnWarning",
    "LabelWarning",
    "ManyGroupsWarning",
    "MergedSpellingsWarning",
    "ModelFormatError",
    "NoSensitiveFeaturesWarning",
    "OutOfRangeWarning",
    "RankWarning",
    "SmallCellWarning",
    "ToleranceError",
    "UndefinedRateWarning",
    "WeakRemovalWarning",
]


class FairsiftWarning(UserWarning):
    """Base class of this package's warnings."""


class NoSensitiveFeaturesWarning(FairsiftWarning):
    """``fit`` was given no groups, so it removes nothing."""


class MergedSpellingsWarning(FairsiftWarning):
    """Groups or labels that differ only in case, spaces, type or Unicode form were taken as one."""


class UndefinedRateWarning(FairsiftWarning):
    """A group has no rows in some class, or fewer than ``min_cell_size``, so a rate was left out."""


class SmallCellWarning(FairsiftWarning):
    """A result rests on a group that has few rows in some class."""


class RankWarning(FairsiftWarning):
    """More directions were asked for than the data has."""


class IgnoredColumnWarning(FairsiftWarning):
    """A column of ``X`` cannot be learned from, and was left out in whole or in large part."""


class CollapseWarning(FairsiftWarning):
    """The fitted model gives nearly the same output for every row, which looks fair and is useless."""


class WeakRemovalWarning(FairsiftWarning):
    """A fit found nothing to remove, or has too few rows to show much about what is left."""


class ColumnDriftWarning(FairsiftWarning):
    """A column of ``X`` is mostly missing or unseen now, and was not in ``fit``."""


class LabelWarning(FairsiftWarning):
    """A predicted class is never a true one, or a classifier's labels look like a continuous target."""


class ManyGroupsWarning(FairsiftWarning):
    """The sensitive features make so many groups that hiding them costs much of the data."""


class OutOfRangeWarning(FairsiftWarning):
    """``transform`` met a few rows far from those of ``fit``, and edited them much more than those."""


class DivergenceError(ValueError):
    """Training produced values that are not finite."""


class ToleranceError(ValueError):
    """Rows that tuned nothing show that the fitted model misses its tolerance."""


class ModelFormatError(ValueError):
    """A saved model comes from a newer release than this one."""
