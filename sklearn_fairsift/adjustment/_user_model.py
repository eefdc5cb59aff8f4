"""What has to be found out about the user's model: its columns, its threshold, and what it has seen."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Codes, Floats, Sample, Table
from .._learning._crossfit import fit_copy, places_of, predict_outcomes
from .._learning._folds import hold_out
from .._learning._inputs import Inputs
from .._validation import listing

#: So many rows show whether a model's decisions follow its likeliest class.
_FEW_ROWS = 200
#: A copy of a frozen model is fitted on two thirds of at most this many rows, and of at least this many.
_TRIAL_ROWS, _LEAST_TRIAL_ROWS = 30_000, 60
#: A frozen model has seen the rows if it gains this share of the target's variance over the copy's loss on
#: new rows. The second share is enough if it is also as good as the copy is on its own training rows.
_GREAT_GAIN, _SOME_GAIN = 0.25, 0.12


def columns_of_frozen(model: Any, table: Table, sensitive: Codes, *, reads_groups: bool) -> Codes:
    """The positions of the columns that a fitted model takes: by name if both have names."""
    every, names = np.arange(table.shape[1]), list(map(str, getattr(model, "feature_names_in_", ())))
    if table.names is not None and names not in ([], [f"Column_{j}" for j in range(len(names))]):
        # LightGBM writes a space in a name as an underscore.
        places = {str(name).replace(" ", "_"): j for j, name in enumerate(table.names)}
        places |= {str(name): j for j, name in enumerate(table.names)}
        if missing := [name for name in names if name not in places]:
            raise ValueError(f"The frozen model reads {listing(missing)}, which X does not have. Add them.")
        columns = np.array([places[name] for name in names])
    else:
        width = getattr(model, "n_features_in_", None)
        takes_all = reads_groups if width is None else width == len(every)
        columns = every if takes_all else np.delete(every, sensitive)
        if width not in (None, len(columns)):
            raise ValueError(
                f"The frozen model reads {width} columns, and X has {len(columns)} besides the sensitive "
                "ones. Pass the columns that it was fitted on, in that order."
            )
    if not reads_groups and np.isin(columns, sensitive).any():
        raise ValueError(
            "The frozen model was fitted with sensitive_columns among its inputs, and filter_input=True "
            "keeps them from it. Pass filter_input=False, or freeze a model that was fitted without them."
        )
    return columns


def own_threshold(model: Any, inputs: Inputs, outcomes: Floats, labels: NDArray[Any]) -> float:
    """The probability of the second of two classes above which a model predicts it on these rows."""
    if len(labels) != 2 or not hasattr(model, "predict"):
        return 0.5

    def decided(rows: Codes) -> NDArray[np.bool_]:
        predicted, codes = np.unique(np.asarray(model.predict(inputs.take(rows).X)), return_inverse=True)
        return np.array(places_of(predicted, labels))[codes.ravel()] == 1

    order = np.argsort(outcomes[1], kind="stable")
    middle = np.searchsorted(outcomes[1, order], 0.5, side="right")
    near = order[max(middle - _FEW_ROWS // 2, 0) : middle + _FEW_ROWS // 2]  # any other threshold shows here
    if not np.any((decided(near) != (outcomes[1, near] > 0.5)) & (np.abs(outcomes[1, near] - 0.5) > 1e-6)):
        return 0.5
    n_refused = np.count_nonzero(~decided(order))
    return float(np.r_[0, outcomes[1, order], 1][n_refused : n_refused + 2].mean())


def refuse_if_trained_on(
    model: Any, inputs: Inputs, sample: Sample, y: NDArray[Any], outcomes: Floats, rng: np.random.Generator
) -> None:
    """Refuse a fitted model that does on these rows as a copy of it does on its own training rows.

    One that merely learned from more data lies nearer to the copy's loss on new rows. On an easy task the
    copy's two losses are alike, and so nothing is lost by accepting it.
    """
    rows, labels = np.flatnonzero(sample.row_weights), sample.classes if len(sample.classes) else None
    if len(rows) < _LEAST_TRIAL_ROWS:
        return
    rows = np.sort(rng.permutation(rows)[:_TRIAL_ROWS])
    train, test = (rows[side] for side in hold_out(sample.labels[rows], sample.cv_groups[rows], 1 / 3, rng))
    truth = y[None] if labels is None else sample.labels == np.arange(len(labels))[:, None]
    try:
        with warnings.catch_warnings(action="ignore"):
            copy = fit_copy(model, inputs.take(train).X, y[train], {}, int(rng.integers(2**31 - 1)))
            seen, new = (
                ((predict_outcomes(copy, inputs.take(part).X, labels) - truth[:, part]) ** 2).sum(axis=0)
                for part in (train, test)
            )
    except Exception:  # a model that cannot be fitted again gives no evidence either way
        return
    own, variance = ((outcomes - truth) ** 2).sum(axis=0), truth[:, rows].var(axis=1).sum()
    gains, on_train = new - own[test], own[train].mean()
    needed = _SOME_GAIN if on_train <= 1.5 * seen.mean() + 0.001 * variance else _GREAT_GAIN
    is_shown = gains.mean() > max(needed * variance, 3 * gains.std() / np.sqrt(max(len(test), 1)))
    if is_shown and on_train - seen.mean() < gains.mean():
        raise ValueError(
            f"The frozen model seems to have been trained on these rows. Its squared error on them is "
            f"{own[rows].mean():.3g}, where a copy of it has {seen.mean():.3g} on its own training rows and "
            f"{new.mean():.3g} on others. So its rates here say nothing about new rows. Pass rows that it "
            "has never seen, or pass the model without FrozenEstimator, to be cross-fitted."
        )
