"""The data and the measures that the benchmarks share."""

import hashlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import get_data_home
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold
from tabulate import tabulate

from sklearn_fairsift.datasets import load_adult
from sklearn_fairsift.metrics import max_equalized_odds_difference

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def data_dir():
    """The folder of data that is not bundled."""
    if not os.environ.get("FAIRSIFT_DATA"):
        sys.exit("Set FAIRSIFT_DATA to the folder of data that is not bundled; docs/benchmarks lists it.")
    return Path(os.environ["FAIRSIFT_DATA"])


def cached(name, texts, compute):
    """The array ``compute()``, kept in scikit-learn's data home under ``name`` and a digest of the texts."""
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
    path = Path(get_data_home()) / "fairsift_benchmarks" / f"{name.replace('/', '_')}-{digest}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, compute())
        partial.replace(path)
    return np.load(path)


def embed(texts, model=MINILM):
    """Sentence embeddings of the texts, cut at 128 tokens."""
    texts = list(texts)

    def compute():
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(model, device="cpu")
        encoder.max_seq_length = 128
        return encoder.encode(texts)

    return cached(model, texts, compute)


def adult(all_races=False):
    """Adult without ``fnlwgt``, White and Black rows unless ``all_races``: X, y and the sensitive names."""
    X, y = load_adult(return_X_y=True)
    keep = X["race"].isin(["White", "Black"]) | all_races
    return X[keep].drop(columns="fnlwgt").reset_index(drop=True), y[keep].to_numpy(), ["sex", "race"]


def acs():
    """ACSIncome, White and Black rows: X, y, the sensitive names, and the train and test positions."""
    table = pd.read_parquet(data_dir() / "acs" / "acs_income_2018.parquet")
    table = table[table["RAC1P"].isin([1, 2])].reset_index(drop=True)
    y = table.pop("PINCP_GT_50K").to_numpy().astype(int)
    X = table.astype({name: "category" for name in table if name not in ("AGEP", "WKHP")})
    order = np.random.default_rng(0).permutation(len(X))
    return X, y, ["SEX", "RAC1P"], order[:200_000], order[200_000:]


def biographies():
    """MiniLM embeddings of the biographies, whether each is a surgeon's, and its gender."""
    table = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")
    return embed(table["text"]), (table["profession"] == "surgeon").to_numpy(int), table["gender"].to_numpy()


def tf_idf():
    """TF-IDF of the biographies, whether each is a surgeon's, and its gender."""
    table = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")
    X = TfidfVectorizer(min_df=2).fit_transform(table["text"])
    return X, (table["profession"] == "surgeon").to_numpy(int), table["gender"].to_numpy()


def group_codes(sensitive):
    """One integer for each combination of the columns."""
    frame = pd.DataFrame(sensitive)
    return frame.groupby(list(frame), observed=True).ngroup().to_numpy()


def folds(groups, y):
    """Three folds, stratified on group and label."""
    strata = group_codes({"group": group_codes(groups), "y": np.asarray(y)})
    return list(StratifiedKFold(3, shuffle=True, random_state=0).split(strata, strata))


def gap_of(y, predicted, groups):
    return max_equalized_odds_difference(y, predicted, sensitive_features=groups)


def leakage(Z, groups, y, train, test):
    """Nats that a fresh boosted-tree probe reads about the groups, given y, on the test rows."""
    groups, y = group_codes(groups), np.asarray(y)
    pca = PCA(whiten=True, svd_solver="full").fit(np.asarray(Z[train], dtype=float))
    live = pca.explained_variance_ > 1e-10 * pca.explained_variance_[0]
    features = np.column_stack([pca.transform(Z)[:, live], y])
    probe = HistGradientBoostingClassifier(
        max_iter=60, learning_rate=0.15, early_stopping=True, n_iter_no_change=4, random_state=0
    ).fit(features[train], groups[train])
    shares = pd.crosstab(y[train], groups[train], normalize="index").to_numpy()
    probed = probe.predict_proba(features[test])[np.arange(len(test)), groups[test]]
    return float(np.mean(np.log(probed) - np.log(shares[y[test], groups[test]])))


def distortion(before, after):
    """The mean squared change over the total variance."""
    before = np.asarray(before, dtype=float)
    return float(((after - before) ** 2).sum(axis=1).mean() / before.var(axis=0).sum())


def cpu_seconds(work):
    """The result of ``work()`` and the CPU time that it took."""
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def print_table(title, rows, digits=3):
    """Print a list of dicts as a reStructuredText table, ready for the manual."""
    table = tabulate(rows, headers="keys", tablefmt="rst", floatfmt=f".{digits}f")
    print(f"\n{title}\n\n{table}", flush=True)
