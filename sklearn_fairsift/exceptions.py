"""The warnings and errors of this package. Every warning is a :class:`FairsiftWarning`."""

__all__ = [
    "AlignmentWarning",
    "AmbiguousInputWarning",
    "CollapseWarning",
    "ColumnDriftWarning",
    "DivergenceError",
    "FairsiftWarning",
    "FittedRowsWarning",
    "IgnoredColumnWarning",
    "LabelWarning",
    "ManyGroupsWarning",
    "MergedSpellingsWarning",
    "ModelFormatError",
    "NoSensitiveFeaturesWarning",
    "OutOfRangeWarning",
    "OutlierWarning",
    "RankWarning",
    "SensitiveColumnWarning",
    "SmallCellWarning",
    "ToleranceError",
    "ToleranceWarning",
    "UndefinedRateWarning",
    "WeakRemovalWarning",
]


class FairsiftWarning(UserWarning):
    """Base class of this package's warnings."""


class NoSensitiveFeaturesWarning(FairsiftWarning):
    """``fit`` was given no groups, so it removes nothing."""


class MergedSpellingsWarning(FairsiftWarning):
    """Group names that differ only in case, outer spaces or Unicode form were taken as one group."""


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
    """A fit found little or nothing to remove with, so the groups may stay readable."""


class AlignmentWarning(FairsiftWarning):
    """Two arguments have the same pandas index in different orders, and are matched by position."""


class AmbiguousInputWarning(FairsiftWarning):
    """An argument can be read in two ways, and the one taken may not be the one meant."""


class ColumnDriftWarning(FairsiftWarning):
    """A column of ``X`` is mostly missing or unseen now, and was not in ``fit``."""


class LabelWarning(FairsiftWarning):
    """Labels are spelt in several ways, or look like an amount and not like classes."""


class ManyGroupsWarning(FairsiftWarning):
    """The sensitive features make so many groups that hiding them costs much of the data."""


class OutlierWarning(FairsiftWarning):
    """A few extreme values outweigh the rest of a column, so an eraser may miss the groups in it."""


class SensitiveColumnWarning(FairsiftWarning):
    """A column that was passed as ``sensitive_features`` is also among the features."""


class ToleranceWarning(FairsiftWarning):
    """The fitted rule was outside its tolerance on held-out rows."""


class OutOfRangeWarning(FairsiftWarning):
    """``transform`` met rows far from those of ``fit``, and edited them much more than it did those."""


class FittedRowsWarning(FairsiftWarning):
    """An eraser was audited on rows that it was fitted on, where it hides more than on new ones."""


class DivergenceError(ValueError):
    """Training produced values that are not finite."""


class ToleranceError(ValueError):
    """Rows that tuned nothing show that the fitted model misses its tolerance."""


class ModelFormatError(ValueError):
    """A saved model comes from a newer release than this one."""
