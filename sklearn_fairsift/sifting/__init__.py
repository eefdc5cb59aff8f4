"""The IterativeSifting classifier."""

from ._classifier import IterativeSifting

__all__ = ["IterativeSifting"]
