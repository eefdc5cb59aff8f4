import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import SAENeutralizer
from sklearn_fairsift.exceptions import WeakRemovalWarning
from sklearn_fairsift.metrics import mutual_information


def paired(n_pairs=150, width=12):
    """Pairs that differ by 3 in column 0, and by a little noise."""
    rng = np.random.default_rng(0)
    pair_ids, groups = np.divmod(np.arange(2 * n_pairs), 2)
    X = rng.normal(size=(n_pairs, width))[pair_ids] + 0.1 * rng.normal(size=(2 * n_pairs, width))
    X[:, 0] += 3 * groups
    return X, groups, pair_ids


def quick(**parameters):
    return SAENeutralizer(**{"random_state": 0, "max_iter": 4, **parameters})


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize("sparsity", ["l1", "topk"])
def test_one_latent_holds_the_attribute_on_unseen_rows(sparsity, flip):
    X, groups, pair_ids = paired(600)
    groups = groups ^ flip
    sae = SAENeutralizer(sparsity=sparsity, max_iter=10, random_state=0)
    sae.fit(X[:400], sensitive_features=groups[:400], pair_ids=pair_ids[:400])
    (latent,) = sae.sensitive_latents_
    assert abs(roc_auc_score(groups[400:], sae.activations(X[400:])[:, latent]) - 0.5) > 0.45
    Z = sae.transform(X[400:])
    assert mutual_information(Z, groups[400:], random_state=0) < 0.03  # this probe whitens
    assert np.abs(Z - X[400:])[:, 1:].mean() < 0.1


@pytest.mark.parametrize("guidance", [0, 0.5])
def test_pairs_rank_latents_by_mean_absolute_difference(guidance):
    X, groups, pair_ids = paired()
    order = np.random.default_rng(0).permutation(len(X))
    sae = quick(n_neutralized=3, guidance=guidance)
    sae.fit(X[order], sensitive_features=groups[order], pair_ids=pair_ids[order])
    latents = sae.activations(X)
    scores = np.abs(latents[0::2] - latents[1::2]).mean(axis=0)
    np.testing.assert_array_equal(sae.sensitive_latents_, np.argsort(-scores)[:3])


def test_without_pairs_group_means_rank_and_their_mean_is_neutral():
    X, groups, _ = paired()
    rows = (groups == 0) | (np.arange(len(X)) < 80)
    X, groups = X[rows], groups[rows]
    sae = quick(n_neutralized=3, guidance=0).fit(X, sensitive_features=groups)
    means = pd.DataFrame(sae.activations(X)).groupby(groups).mean().to_numpy()
    np.testing.assert_array_equal(sae.sensitive_latents_, np.argsort(-np.abs(means[0] - means[1]))[:3])
    np.testing.assert_allclose(sae.neutral_values_, means.mean(axis=0)[sae.sensitive_latents_])


def test_pairs_see_past_a_confounder_in_the_unpaired_rows():
    X, groups, pair_ids = paired(300)
    pair_ids[200:] = -1
    X[200:, 1] += 8 * groups[200:]
    gaps = [
        np.abs(Z[groups == 1].mean(axis=0) - Z[groups == 0].mean(axis=0))
        for Z in (
            quick().fit_transform(X, sensitive_features=groups, pair_ids=ids) for ids in (pair_ids, None)
        )
    ]
    assert gaps[0][0] < 0.5 and gaps[0][1] > 4
    assert gaps[1].max() < 0.5


def test_several_attributes_and_their_intersection():
    rng = np.random.default_rng(0)
    X, sex, race = rng.normal(size=(2000, 10)), rng.integers(2, size=2000), rng.integers(3, size=2000)
    X[:, :4] += 3 * np.column_stack([sex, race == 1, race == 2, sex ^ (race == 0)])
    groups = pd.DataFrame({"sex": sex, "race": race})
    sae = quick(max_iter=10).fit(X[:1000], sensitive_features=groups[:1000])
    assert (len(sae.groups_), len(sae.sensitive_latents_)) == (6, 4)
    assert mutual_information(sae.transform(X[1000:]), groups[1000:], random_state=0) < 0.05
    assert len(set(quick(n_neutralized=3).fit(X, sensitive_features=groups).sensitive_latents_)) == 6


def test_sets_of_three_contrasting_rows():
    pair_ids, groups = np.divmod(np.arange(300), 3)
    X = np.random.default_rng(0).normal(size=(100, 10))[pair_ids] + 3 * np.eye(10)[groups]
    Z = quick(max_iter=10).fit_transform(X, sensitive_features=groups, pair_ids=pair_ids)
    assert Z.reshape(100, 3, 10).std(axis=1).mean() < 0.02


def test_broken_pairs_count_as_none_and_ids_may_be_text():
    X, groups, pair_ids = paired()
    broken, marked = pair_ids.copy(), pd.Series([f"id{i}" for i in pair_ids], dtype=object)
    broken[:20], broken[[20, 22]], broken[[21, 23]] = 1000 + np.arange(20), 2000, -1
    marked[:12], marked[12:24] = None, -1
    first, second = (
        quick().fit_transform(X, sensitive_features=groups, pair_ids=ids) for ids in (broken, marked)
    )
    np.testing.assert_array_equal(first, second)
    with pytest.warns(WeakRemovalWarning, match="No id in pair_ids"):
        alone = quick().fit_transform(X, sensitive_features=groups, pair_ids=np.arange(len(X)))
    np.testing.assert_array_equal(alone, quick().fit_transform(X, sensitive_features=groups))


def test_cross_validation_routes_and_slices_pair_ids():
    X, groups, pair_ids = paired()
    with sklearn.config_context(enable_metadata_routing=True):
        metadata = {"sensitive_features": groups, "pair_ids": pair_ids}
        scores = cross_validate(
            make_pipeline(quick(), LogisticRegression()), X, groups, params=metadata, cv=2
        )
    assert scores["test_score"].max() < 0.6


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), count=st.integers(0, 4), sparsity=st.sampled_from(["l1", "topk"]))
def test_output_is_the_decoded_clamp_with_or_without_the_residual(seed, count, sparsity):
    X, groups, _ = paired(20)
    sae = quick(n_neutralized=count, sparsity=sparsity, random_state=seed).fit(X, sensitive_features=groups)
    latents = sae.activations(X)
    residual = X - (latents @ sae.decoder_ + sae.decoder_bias_)
    assert sae.unexplained_variance_ == pytest.approx(((residual / X.std(axis=0)) ** 2).mean())
    assert sae.n_dead_latents_ == (latents.max(axis=0) == 0).sum()
    latents[:, sae.sensitive_latents_] = sae.neutral_values_
    decoded = latents @ sae.decoder_ + sae.decoder_bias_
    np.testing.assert_allclose(sae.transform(X), decoded + residual, atol=1e-10)
    np.testing.assert_allclose(sae.set_params(keep_residual=False).transform(X), decoded, atol=1e-10)


@pytest.mark.parametrize("parameters", [{"alpha": 0.3}, {"sparsity": "topk", "top_k": 2}])
def test_a_planted_sparse_dictionary_is_recovered(parameters):
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(rng.normal(size=(32, 12))).Q.T
    X = (rng.random((2000, 12)) < 0.08) * rng.uniform(1, 2, (2000, 12)) @ atoms
    sae = quick(n_latents=24, guidance=0, max_iter=20, **parameters).fit(
        X, sensitive_features=np.arange(2000) % 2
    )
    cosines = atoms @ (sae.decoder_ / np.linalg.norm(sae.decoder_, axis=1)[:, None]).T
    assert cosines.max(axis=1).min() > 0.9
    assert (sae.activations(X) > 0).sum(axis=1).mean() <= parameters.get("top_k", 4)
    assert sae.unexplained_variance_ < 0.15


def test_unlabeled_rows_train_the_autoencoder():
    X, groups, _ = paired(200)
    frame = pd.DataFrame(X).add_prefix("x")
    others = frame[100:].assign(x5=20 * frame["x5"])
    errors = []
    for unlabeled in (None, others, others.to_numpy()):
        sae = quick(sensitive_columns=["sex"], n_neutralized=0, keep_residual=False, max_iter=10)
        sae.fit(frame.assign(sex=groups)[:100], unlabeled=unlabeled)
        decoded = sae.activations(others) @ sae.decoder_ + sae.decoder_bias_
        errors.append(np.square(decoded - others.to_numpy()).mean())
    assert errors[1] == pytest.approx(errors[2], rel=0.01)
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"pair_ids": [0, 0]}, "pair_ids has shape"),
        ({}, {"unlabeled": np.ones((5, 3))}, "unlabeled must hold"),
        ({}, {"unlabeled": np.full((5, 12), np.nan)}, "unlabeled must hold"),
        ({"n_neutralized": 65}, {}, "n_neutralized"),
        ({"sparsity": "l2"}, {}, "sparsity"),
        ({"n_latents": 0}, {}, "n_latents"),
    ],
)
def test_bad_arguments_are_named(parameters, arguments, message):
    X, groups, _ = paired(10)
    with pytest.raises(ValueError, match=message):
        quick(**parameters).fit(X, sensitive_features=groups, **arguments)


def test_every_row_under_a_shared_id_is_paired():
    X, groups, _ = paired(400)
    Z = quick(max_iter=10).fit_transform(X, sensitive_features=groups, pair_ids=np.arange(800) // 200)
    np.testing.assert_allclose(
        Z, quick(max_iter=10).fit_transform(X, sensitive_features=groups, pair_ids=np.arange(800) // 2)
    )
