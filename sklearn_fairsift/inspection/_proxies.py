"""Which columns stand in for the groups."""

import numpy as np
import pandas as pd

from .._data import (
    UNKNOWN,
    Codes,
    Column,
    Floats,
    Table,
    UserData,
    category_codes,
    infer_format,
    read_sample,
    to_numbers,
)
from .._validation import check_number, draw_seed, warn
from ..exceptions import IgnoredColumnWarning
from ._group_information import MAX_LEVELS, ColumnFeatures, GroupInformation

#: The trees are grown once for each group, and a fit takes time in proportion to columns times groups.
MAX_GROUPS = 30
MAX_COLUMNS = 500
MAX_COLUMNS_BY_GROUPS = 2000
#: Each of the three folds then has 20 rows.
MIN_ROWS = 60
#: A number by itself is cut into this many ranges for the square root of the rows, as in a histogram.
RANGES_PER_ROOT = 1 / 3
#: Quartiles still show a number that is high and low in one group, and middling in another.
MIN_RANGES = 4


def find_proxies(
    X: UserData,
    *,
    sensitive_features: UserData,
    y: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    max_samples: int | None = 20_000,
    random_state: int | np.random.RandomState | None = None,
) -> pd.DataFrame:
    """Rank the columns of a table by how much they say about the groups.

    Each figure is how much better the groups are predicted on held-out rows, in nats: a lower bound on the
    mutual information. It is about the data, and does not show that any model uses the column. Read more in
    :ref:`proxies`.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
        Up to 500 columns, which may hold strings and missing values. Numbers are taken as quantities, so
        pass codes such as postcodes as categories.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group, of up to 30. Several columns mean their intersections. The groups times the columns
        of ``X`` may be at most 2,000.
    y : array-like of shape (n_samples,), default=None
        Class labels. If given, the figures are what a column says beyond the label.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. A cluster's rows are held out together, as duplicates are.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group are not used.
    max_samples : int or None, default=20000
        Use a random sample of this many rows if there are more. None uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, the folds and the models.

    Returns
    -------
    DataFrame
        A row for each column of ``X``, strongest first. ``alone`` is what the column says by itself, and
        ``beyond`` is what is lost if it alone is dropped from the table. ``alone_error`` and ``beyond_error``
        are their 95% margins. ``share`` is ``alone`` as a share of what would give the groups away. A column
        that cannot be read, such as free text, has NaN and a warning. A sensitive column left in ``X``
        has no ``beyond``, and is no substitute for the others.

    See Also
    --------
    ProxyDisplay : Plots the result.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_adult
    >>> from sklearn_fairsift.inspection import find_proxies
    >>> X = load_adult().data[:2000]
    >>> proxies = find_proxies(X[["age", "relationship", "occupation"]], sensitive_features=X["sex"])
    >>> proxies.index.tolist()
    ['relationship', 'occupation', 'age']
    """
    check_number("max_samples", max_samples, low=MIN_ROWS, integer=True, also=[None])
    table = Table(X)
    sample = read_sample(
        table,
        y,
        sensitive_features,
        sample_weight=sample_weight,
        clusters=clusters,
        missing_groups=missing_groups,
        needs_labels=y is not None,
    )
    seed = draw_seed(random_state)
    rng = np.random.default_rng(seed)
    usable = np.flatnonzero((sample.groups.codes != UNKNOWN) & (sample.row_weights > 0))
    rows = np.sort(rng.permutation(usable)[:max_samples])
    _check_size(len(rows), table.shape[1], sample.groups.n_groups)
    sample = sample.take(rows)
    columns = sample.X.columns(range(table.shape[1]))

    information = GroupInformation(sample, seed)
    n_ranges = int(np.clip(RANGES_PER_ROOT * np.sqrt(len(sample)), MIN_RANGES, MAX_LEVELS))
    alone = np.full((len(columns), 2), np.nan)
    features = {}
    for position, column in enumerate(columns):
        if column_format := infer_format(column):
            numbers = np.asarray(to_numbers(column, column_format), dtype=np.float64)
            shares = information.shares_by_level(_ranges(numbers, n_ranges))
            own_features = ColumnFeatures(_ranges(numbers, MAX_LEVELS)[:, None])
        elif (codes := _recurring_categories(column)) is not None:
            shares = information.shares_by_level(codes)
            own_features = _category_features(codes, shares)
        else:
            continue
        alone[position] = information.gain(shares)
        if not (isinstance(column.name, str) and column.name in sample.groups.names):
            features[position] = own_features
    beyond = np.full_like(alone, np.nan)
    if features:
        beyond[list(features)] = information.losses_without_each(list(features.values()), rng)

    names = pd.Index([column.name for column in columns], name="column", tupleize_cols=False)
    proxies = pd.DataFrame(
        np.hstack([alone, beyond]), names, ["alone", "alone_error", "beyond", "beyond_error"]
    )
    proxies["share"] = (proxies["alone"] / (information.entropy or np.nan)).clip(upper=1)
    # A column that says little alone still ranks high if it surely says much together with others.
    strength = np.fmax(proxies["alone"], proxies["beyond"] - proxies["beyond_error"]).to_numpy()
    return proxies.iloc[np.argsort(-strength, kind="stable")]


def _check_size(n_rows: int, n_columns: int, n_groups: int) -> None:
    if n_columns > MAX_COLUMNS or n_groups > MAX_GROUPS or n_columns * n_groups > MAX_COLUMNS_BY_GROUPS:
        raise ValueError(
            f"find_proxies takes up to {MAX_COLUMNS} columns and {MAX_GROUPS} groups, and up to "
            f"{MAX_COLUMNS_BY_GROUPS:,} for their product; got {n_columns} and {n_groups}. Pass fewer "
            "columns or one attribute at a time. For an embedding, use metrics.mutual_information."
        )
    if n_rows < MIN_ROWS:
        raise ValueError(f"find_proxies needs {MIN_ROWS} rows of known group; got {n_rows}.")


def _recurring_categories(column: Column) -> Codes | None:
    """The column's codes, or None with a warning if most rows have a value of their own."""
    codes = category_codes(column)
    if np.mean(np.bincount(codes)[codes] == 1) <= 0.5:
        return codes
    warn(
        f"{column} has no figures: most of its values occur once, as in free text or an ID. To measure a "
        "text, pass its embedding to metrics.mutual_information.",
        IgnoredColumnWarning,
    )
    return None


def _category_features(codes: Codes, shares: Floats) -> ColumnFeatures:
    """Where the categories are too many for the trees, their held-out shares of the groups stand in."""
    if codes.max() >= MAX_LEVELS:
        return ColumnFeatures(shares[:, 1:])
    return ColumnFeatures(codes[:, None], is_category=codes.max() > 1)


def _ranges(numbers: Floats, n_levels: int) -> Codes:
    """A level for each number if they are few, or else for each range of quantiles, and one for NaN."""
    present = numbers[~np.isnan(numbers)]
    edges = np.unique(present)
    if len(edges) > n_levels:
        edges = np.quantile(present, np.linspace(0, 1, n_levels + 1)[1:], method="higher")
    return np.searchsorted(edges, numbers)
