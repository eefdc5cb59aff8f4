from sklearn_fairsift.datasets import load_adult


def test_counts_match_those_published_at_uci(adult):
    X, y = adult
    assert X.shape == (48_842, 14)
    assert len(X.dropna()) == 45_222
    assert round(100 * y.mean(), 2) == 23.93
    assert sorted(X["sex"].unique()) == ["Female", "Male"] and X["race"].nunique() == 5
    assert not X.isin(["?"]).any(axis=None)


def test_scikit_learns_conventions(adult):
    bunch = load_adult()
    assert bunch.data.equals(adult[0]) and bunch.target.equals(adult[1])
    assert list(bunch.frame) == [*bunch.feature_names, bunch.target.name]
    assert "Kohavi" in bunch.DESCR and "CC BY 4.0" in bunch.DESCR
    arrays = load_adult(as_frame=False)
    assert arrays.frame is None and arrays.data[0, :2].tolist() == [39, "State-gov"]
