"""t-SNE maps of embeddings, coloured by group."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.decomposition import TruncatedSVD
from sklearn.manifold import TSNE
from sklearn.preprocessing import OneHotEncoder, scale

from ..._data import Codes, Floats, Label, Table, UserData, columns_of, is_frame, read_sample
from ..._report import MAX_LEGEND
from ..._validation import check_number, draw_seed
from ...metrics._embedding import embedding_of, transformers_in
from ...metrics._probe_data import as_embedding
from .._names import group_names
from ._shared import by_name, colours, legend_beside, panels_or_new, wrapped

#: Sparse rows are reduced to this many components first, as scikit-learn's TSNE advises.
_N_COMPONENTS = 50


class EmbeddingDisplay:
    """t-SNE maps of the same rows side by side, coloured by group: for example, before and after.

    Groups that stand apart in a map are readable. Groups that mix may still be: measure that with
    :func:`~sklearn_fairsift.metrics.mutual_information`. Make one with :meth:`from_estimator` or
    :meth:`from_embeddings`.

    Parameters
    ----------
    maps : dict of ndarray of shape (n_samples, 2)
        The coordinates in each named panel.
    groups : ndarray of shape (n_samples,)
        Each row's group, as an index into ``names``.
    names : list of str
        The groups' names. Past 20, there is no legend.

    Attributes
    ----------
    scatters_ : list of matplotlib PathCollection
        Each panel's points.
    ax_ : ndarray of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_fairsift.inspection import EmbeddingDisplay
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> display = EmbeddingDisplay.from_estimator(PCA(2).fit(X), X, sensitive_features=X[:, 0] > 0)
    >>> [ax.get_title() for ax in display.ax_]
    ['Before', 'After']
    """

    def __init__(self, maps: Mapping[Label, Floats], groups: Codes, names: Sequence[str]) -> None:
        self.maps = maps
        self.groups = groups
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: UserData,
        X: UserData,
        *,
        sensitive_features: UserData,
        missing_groups: str = "error",
        max_samples: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        ax: UserData = None,
    ) -> Self:
        """Map the input and a fitted model's embedding of it, or the embeddings of several models.

        Parameters
        ----------
        estimator : fitted estimator, or dict of them by name
            Anything with ``transform``, or a Pipeline or search that holds it. One model is shown after its
            input, less its ``sensitive_columns``. An input with strings or missing values is one-hot
            encoded and standardised for that. A dict gives a panel for each model, and none for the input.
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Rows that the models were not fitted on.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group.
        missing_groups : {"error", "ignore"}, default="error"
            With ``"ignore"``, rows of unknown group are not drawn.
        max_samples : int, default=1000
            Map a random sample of this many rows if there are more.
        random_state : int, RandomState instance or None, default=None
            Seeds the sample and t-SNE.
        ax : list of matplotlib Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        EmbeddingDisplay
            The drawn display.
        """
        embeddings = {}
        for name, model in by_name(estimator, "estimator", "After").items():
            steps = transformers_in(model)
            if not steps:
                raise TypeError(f"A {type(model).__name__} has no transform, so it has no embedding to map.")
            embeddings[name] = embedding_of(model, X)
        if not isinstance(estimator, Mapping):
            embeddings = {"Before": _numeric_input(X, steps[0])} | embeddings
        return cls._project(
            embeddings, sensitive_features, missing_groups, {"X": X}, max_samples, random_state
        ).plot(ax)

    @classmethod
    def from_embeddings(
        cls,
        embeddings: UserData,
        *,
        sensitive_features: UserData,
        missing_groups: str = "error",
        max_samples: int = 1000,
        random_state: int | np.random.RandomState | None = None,
        ax: UserData = None,
    ) -> Self:
        """Map embeddings of the same rows.

        Parameters
        ----------
        embeddings : array-like of shape (n_samples, n_features), or dict of them by name
            One for each panel.
        sensitive_features : array-like, DataFrame or dict of columns
            Each row's group.
        missing_groups : {"error", "ignore"}, default="error"
            With ``"ignore"``, rows of unknown group are not drawn.
        max_samples : int, default=1000
            Map a random sample of this many rows if there are more.
        random_state : int, RandomState instance or None, default=None
            Seeds the sample and t-SNE.
        ax : list of matplotlib Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        EmbeddingDisplay
            The drawn display.
        """
        named = by_name(embeddings, "embeddings", "")
        others = {f"embeddings {name!r}": Z for name, Z in named.items()}
        return cls._project(
            named, sensitive_features, missing_groups, others, max_samples, random_state
        ).plot(ax)

    @classmethod
    def _project(
        cls,
        embeddings: Mapping[Label, UserData],
        sensitive_features: UserData,
        missing_groups: str,
        aligned_with: Mapping[str, UserData],
        max_samples: int,
        random_state: int | np.random.RandomState | None,
    ) -> Self:
        check_number("max_samples", max_samples, low=4, integer=True)
        checked = {name: as_embedding(Z) for name, Z in embeddings.items()}
        n_rows, *other_lengths = {Z.shape[0] for Z in checked.values()}
        if other_lengths:
            raise ValueError(f"The embeddings must be of the same rows; got {n_rows} and {other_lengths[0]}.")
        groups = read_sample(
            None,
            None,
            sensitive_features,
            missing_groups=missing_groups,
            needs_labels=False,
            n_rows=n_rows,
            aligned_with=aligned_with,
        ).groups
        seed = draw_seed(random_state)
        # In random order, so that no group is drawn on top of the others.
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(groups.codes >= 0))[:max_samples]
        maps = {name: _tsne(Z[rows], seed) for name, Z in checked.items()}
        return cls(maps, groups.codes[rows], group_names(groups))

    def plot(self, ax: UserData = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : list of matplotlib Axes, default=None
            One for each panel. None makes a new figure.

        Returns
        -------
        EmbeddingDisplay
            This display.
        """
        axes = panels_or_new(ax, 1, len(self.maps), height=4.2)
        palette = colours(len(self.names))
        point_colours = [palette[code] for code in self.groups]
        self.scatters_ = []
        for panel, (name, points) in zip(axes, self.maps.items(), strict=True):
            self.scatters_.append(panel.scatter(*points.T, c=point_colours, s=12, alpha=0.75, linewidths=0))
            panel.set(title=wrapped(name), xticks=[], yticks=[])
        if len(self.names) <= MAX_LEGEND:
            handles = [axes[-1].plot([], [], "o", color=colour)[0] for colour in palette]
            legend_beside(axes[-1], list(zip(handles, self.names, strict=True)), resize=ax is None)
        self.ax_ = axes
        self.figure_ = axes[0].figure
        return self


def _tsne(Z: UserData, seed: int) -> Floats:
    if sparse.issparse(Z):
        Z = (
            _as_array(TruncatedSVD(_N_COMPONENTS, random_state=seed), Z)
            if min(Z.shape) > _N_COMPONENTS
            else Z.toarray()
        )
    if not np.ptp(Z, axis=0).any():
        return np.zeros((len(Z), 2))
    Z = Z - Z.mean(axis=0)
    # A random start: from PCA's, an embedding with one live dimension would stay on a line.
    tsne = TSNE(perplexity=min(30, len(Z) / 4), max_iter=500, init="random", random_state=seed)
    return _as_array(tsne, Z / np.abs(Z).max())


def _as_array(transformer: BaseEstimator, X: UserData) -> UserData:
    """``fit_transform``, whatever container the user has set scikit-learn to return."""
    return transformer.set_output(transform="default").fit_transform(X)


def _numeric_input(X: UserData, first_step: BaseEstimator) -> UserData:
    """The model's input as a matrix of finite numbers, without the columns that name the groups."""
    if np.ndim(X) == 1:
        raise ValueError("X has no columns to map. Pass a dict of estimators, to map their embeddings only.")
    table = Table(X, allow_nd=True)
    X = table.native
    if len(X.shape) > 2:
        return X.reshape(len(X), -1)
    sensitive = getattr(first_step, "sensitive_indices_", ())
    if len(sensitive) and X.shape[1] == first_step.n_features_in_:
        X = table.select(np.delete(np.arange(X.shape[1]), sensitive))
    if sparse.issparse(X) or (not is_frame(X) and X.dtype.kind in "biuf" and np.isfinite(X).all()):
        return X
    columns = [pd.Series(column.values).infer_objects() for column in columns_of(X, "X")]
    if all(column.dtype.kind in "biuf" and column.notna().all() for column in columns):
        return X
    return sparse.hstack([_encode(column) for column in columns], format="csr")


def _encode(column: pd.Series) -> sparse.csr_array:
    if column.dtype.kind in "biuf":
        numbers = column.astype(float)
        return sparse.csr_array(scale(numbers.fillna(numbers.mean()).fillna(0).to_numpy()[:, None]))
    return _as_array(OneHotEncoder(max_categories=100), pd.factorize(column)[0][:, None])
