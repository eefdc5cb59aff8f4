"""One latent of a sparse autoencoder, by group."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..._data import Floats, Label, UserData, read_sample
from ..._report import MAX_LEGEND
from ..._validation import check_number
from ...metrics._embedding import unwrap
from .._names import group_names
from ._shared import LegendEntry, axes_or_new, colours, legend_above, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The histograms keep this share of the axes' height, below the words.
_TOP = 0.58
#: This many upright words fit side by side.
_WORDS_ACROSS = 30


class LatentActivationDisplay:
    """A histogram of one latent's activations for each group, with a line for each named word.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    activations : dict of array-like
        The latent's activations in each named group.
    words : dict of float, default=None
        The activation of each word to mark.
    neutral : float, default=None
        The latent's neutral value.
    latent : int, default=None
        The latent's number, for the axis label.

    Attributes
    ----------
    histograms_ : list of matplotlib StepPatch
        Each group's histogram.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_fairsift.inspection import LatentActivationDisplay
    >>> activations = {"female": [0.1, 0.2, 0.2], "male": [0.7, 0.8, 0.9]}
    >>> display = LatentActivationDisplay(activations, words={"nurse": 0.3}, neutral=0.5).plot()
    >>> [text.get_text() for text in display.ax_.texts]
    ['nurse']
    """

    def __init__(
        self,
        activations: Mapping[Label, Floats],
        *,
        words: Mapping[Label, float] | None = None,
        neutral: float | None = None,
        latent: int | None = None,
    ) -> None:
        self.activations = activations
        self.words = words
        self.neutral = neutral
        self.latent = latent

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: UserData,
        *,
        sensitive_features: UserData,
        missing_groups: str = "error",
        words: Mapping[Label, UserData] | None = None,
        latent: int | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot a latent of a fitted :class:`~sklearn_fairsift.SAENeutralizer`.

        Parameters
        ----------
        estimator : fitted SAENeutralizer
            The autoencoder.
        X : array-like or DataFrame of shape (n_samples, n_features)
            Embeddings of examples of each group.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group.
        missing_groups : {"error", "ignore"}, default="error"
            With ``"ignore"``, rows of unknown group are not drawn.
        words : dict of array-like of shape (n_features,), default=None
            The embedding of each word to mark.
        latent : int, default=None
            Which latent. None means the first of ``estimator.sensitive_latents_``.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        LatentActivationDisplay
            The drawn display.
        """
        estimator = unwrap(estimator)
        if not hasattr(estimator, "activations"):
            raise TypeError(f"estimator must be a fitted SAENeutralizer; got a {type(estimator).__name__}.")
        if not isinstance(words, Mapping | None):
            raise TypeError("words must map each word to its embedding, as dict(zip(words, vectors)) does.")
        values = estimator.activations(X)
        groups = read_sample(
            None,
            None,
            sensitive_features,
            missing_groups=missing_groups,
            needs_labels=False,
            n_rows=len(values),
            aligned_with={"X": X},
        ).groups
        neutral = dict(zip(estimator.sensitive_latents_.tolist(), estimator.neutral_values_, strict=True))
        if latent is None and not neutral:
            raise ValueError("The estimator chose no sensitive latent. Fit it with groups, or pass latent.")
        latent = next(iter(neutral)) if latent is None else latent
        check_number("latent", latent, high=values.shape[1], integer=True)

        names = group_names(groups)
        if len(set(names)) < len(names):
            names = [repr(label) for label in groups.labels]
        by_group = {name: values[groups.codes == code, latent] for code, name in enumerate(names)}
        marked = None
        if words:
            marked = dict(zip(words, estimator.activations(list(words.values()))[:, latent], strict=True))
        return cls(by_group, words=marked, neutral=neutral.get(latent), latent=latent).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        LatentActivationDisplay
            This display.
        """
        is_new = ax is None
        ax = axes_or_new(ax, (8, 4.2))
        edges = np.histogram_bin_edges(np.concatenate(list(self.activations.values())), bins=30)
        self.histograms_ = [
            ax.stairs(np.histogram(values, edges)[0] / len(values), edges, fill=True, alpha=0.5, color=colour)
            for values, colour in zip(self.activations.values(), colours(len(self.activations)), strict=True)
        ]
        legend: list[LegendEntry] = list(zip(self.histograms_, self.activations, strict=True))
        if self.neutral is not None:
            legend.append((ax.axvline(self.neutral, ymax=_TOP, color="black", linestyle="--"), "neutral"))
        if self.words:
            _mark(ax, self.words)
        if len(self.activations) <= MAX_LEGEND:
            legend_above(ax, legend, resize=is_new)
        which = "" if self.latent is None else f" of latent {self.latent}"
        ax.set(xlabel=f"Activation{which}", ylabel="Share of the group")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _mark(ax: "Axes", words: Mapping[Label, float]) -> None:
    """A line for each word, and its name above the histograms, moved sideways where names would collide."""
    names = sorted(words, key=words.__getitem__)
    values = np.array([words[name] for name in names], dtype=float)
    for value in values:
        ax.axvline(value, ymax=_TOP, color="0.3", linewidth=0.8)
    ax.set_ylim(0, ax.get_ylim()[1] / _TOP)
    left, right = ax.get_xlim()
    steps = np.arange(len(names)) * (right - left) / max(_WORDS_ACROSS, len(names) + 1)
    pushed_right = np.maximum.accumulate(values - steps)
    pushed_left = np.minimum.accumulate((values - steps)[::-1])[::-1]
    margin = (right - left) / 60
    spots = np.clip((pushed_right + pushed_left) / 2, left + margin, right - margin - steps[-1]) + steps
    coordinates = ax.get_xaxis_transform()
    for name, value, spot in zip(names, values, spots, strict=True):
        ax.plot(
            [value, spot],
            [_TOP, _TOP + 0.04],
            transform=coordinates,
            color="0.3",
            linewidth=0.8,
            scalex=False,
        )
        ax.text(
            spot,
            _TOP + 0.05,
            literal(name),
            transform=coordinates,
            rotation=90,
            ha="center",
            va="bottom",
            size="small",
        )
