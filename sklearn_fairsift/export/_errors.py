"""The refusal of a model."""

from collections.abc import Sequence


class Unconvertible(ValueError):
    """A part of a model has no right graph. ``cause`` includes the remedy, and ``path`` leads to the part."""

    def __init__(self, cause: str, path: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = tuple(path)

    def __str__(self) -> str:
        return f"Cannot export {' > '.join(self.path) or 'this model'}. {self.cause}"


def first_line(error: BaseException) -> str:
    """Enough of another library's error to quote."""
    return str(error).strip().partition("\n")[0][:300]
