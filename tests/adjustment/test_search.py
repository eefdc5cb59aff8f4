"""The search for a rule whose real outputs meet a requirement."""

import numpy as np
from scipy.special import expit

from sklearn_fairsift._criteria import DEMOGRAPHIC_PARITY
from sklearn_fairsift._data import Cells
from sklearn_fairsift._learning._search import RuleSearch
from sklearn_fairsift._learning._validation_set import ValidationSet
from sklearn_fairsift._maps._adjustment import penalised
from sklearn_fairsift._stats import RateDefinitions, Requirement


def test_outputs_that_react_far_more_than_the_programme_still_converge():
    """With full steps, each round would overshoot by twice the last round's miss."""
    rng = np.random.default_rng(0)
    groups = np.arange(4000) % 2
    p = expit(rng.normal(size=4000) + 0.5 * groups)
    utilities = np.stack([1 - p, p])
    joint = np.eye(2)[groups].T[None]
    cells = Cells.from_codes(np.zeros(4000, dtype=np.intp), groups)
    rates = RateDefinitions.from_criterion(DEMOGRAPHIC_PARITY, [0, 1], None)
    search = RuleSearch(
        utilities,
        joint,
        ValidationSet.from_cells(cells, rates),
        temperature=0.005,
        decide=lambda penalty: penalised(utilities, joint, 3 * penalty).argmax(axis=0),
    )
    selected = search.solve(Requirement(max_gap=0.03), search.unadjusted()).outputs
    assert abs(selected[groups == 1].mean() - selected[groups == 0].mean()) <= 0.03
