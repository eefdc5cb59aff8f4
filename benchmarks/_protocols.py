"""The data, the measures and the printing that the benchmarks share."""

import argparse
import hashlib
import os
import re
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
#: The sentence encoder cuts each text here, which bounds the time that it takes.
MAX_TOKENS = 128
#: A figure is a mean over these seeds, unless its page says otherwise.
SEEDS = (0, 1, 2)
#: About a third of ACSIncome's rows, which leaves enough test rows for a precise gap.
N_ACS_TRAIN = 200_000
#: Of the 6,387 biographies, the first fit an eraser and the second train the probes. The rest test them.
N_ERASER_ROWS = 3800
N_PROBE_ROWS = 1600
#: A component with less than this share of the first one's variance is rounding error.
MIN_VARIANCE_SHARE = 1e-10


def data_dir():
    """The folder of data that is not bundled."""
    if not os.environ.get("FAIRSIFT_DATA"):
        sys.exit("Set FAIRSIFT_DATA to the folder of data that is not bundled; docs/benchmarks lists it.")
    return Path(os.environ["FAIRSIFT_DATA"])


def read_table(name, folder="tables", **options):
    return pd.read_csv(data_dir() / folder / f"{name}.csv.gz", **options)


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


def sentence_encoder(model=MINILM):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    encoder.max_seq_length = MAX_TOKENS
    return encoder


def embed(texts, model=MINILM):
    texts = list(texts)
    return cached(model, texts, lambda: sentence_encoder(model).encode(texts))


def batches_of_one_length(tokens, max_size):
    """The positions of texts that have equally many tokens, and so need no padding."""
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        yield from np.array_split(rows, len(rows) // max_size + 1)


def adult(all_races=False):
    """Adult without ``fnlwgt``, White and Black rows unless ``all_races``: X, y and the sensitive names."""
    X, y = load_adult(return_X_y=True)
    if not all_races:
        y = y[X["race"].isin(["White", "Black"])]
        X = X.loc[y.index]
    return X.drop(columns="fnlwgt").reset_index(drop=True), y.to_numpy(), ["sex", "race"]


def acs():
    """ACSIncome, White and Black rows: X, y, the sensitive names, and the train and test positions."""
    table = pd.read_parquet(data_dir() / "acs" / "acs_income_2018.parquet")
    table = table[table["RAC1P"].isin([1, 2])].reset_index(drop=True)
    y = table.pop("PINCP_GT_50K").to_numpy().astype(int)
    X = table.astype({name: "category" for name in table if name not in ("AGEP", "WKHP")})
    train, test = shuffled_split(len(X), [N_ACS_TRAIN])
    return X, y, ["SEX", "RAC1P"], train, test


def biography_texts():
    """The biographies, whether each is a surgeon's, and its gender."""
    table = read_table("bios_surgeon_nurse", "text")
    is_surgeon = table["profession"] == "surgeon"
    return table["text"], is_surgeon.to_numpy(int), table["gender"].to_numpy()


def biographies():
    """``biography_texts``, embedded by MiniLM."""
    texts, y, genders = biography_texts()
    return embed(texts), y, genders


def tf_idf():
    """``biography_texts``, as TF-IDF."""
    texts, y, genders = biography_texts()
    return TfidfVectorizer(min_df=2).fit_transform(texts), y, genders


def comment_texts():
    """The Wikipedia comments, whether each is toxic, and a table of the identity terms that each mentions."""
    files = [read_table(name, "text") for name in ("toxic_wikipedia_comments", "toxic_dixon_test")]
    table = pd.concat(files).drop_duplicates("text").reset_index(drop=True)
    texts = table["text"]
    terms = (data_dir() / "text" / "toxic_identity_terms.txt").read_text().strip().splitlines()
    mentions = {term: texts.str.contains(rf"\b{re.escape(term)}\b", case=False) for term in terms}
    return texts, table["toxic"].to_numpy(int), pd.DataFrame(mentions)


def group_codes(sensitive):
    """One integer for each combination of the columns."""
    frame = pd.DataFrame(sensitive)
    return frame.groupby(list(frame), observed=True).ngroup().to_numpy()


def folds(groups, y):
    """Three folds, stratified on group and label."""
    strata = group_codes({"group": group_codes(groups), "y": np.asarray(y)})
    return list(StratifiedKFold(3, shuffle=True, random_state=0).split(strata, strata))


def shuffled_split(n_rows, sizes, seed=0):
    """Random positions, in parts of these sizes and a last part that has the rest."""
    return np.split(np.random.default_rng(seed).permutation(n_rows), np.cumsum(sizes))


def biography_split(n_rows, seed=0):
    """The positions that fit the eraser, that train the probes, and that test them."""
    return shuffled_split(n_rows, [N_ERASER_ROWS, N_PROBE_ROWS], seed)


def gap_of(y, predicted, groups):
    return max_equalized_odds_difference(y, predicted, sensitive_features=groups)


def accuracy_and_gap(y, predicted, groups):
    return {"accuracy": np.mean(predicted == y), "gap": gap_of(y, predicted, groups)}


def leakage(Z, groups, y, train, test):
    """Nats that a fresh boosted-tree probe reads about the groups, given y, on the test rows."""
    groups = group_codes(groups)
    y = np.asarray(y)
    pca = PCA(whiten=True, svd_solver="full").fit(np.asarray(Z[train], dtype=float))
    varies = pca.explained_variance_ > MIN_VARIANCE_SHARE * pca.explained_variance_[0]
    features = np.column_stack([pca.transform(Z)[:, varies], y])
    probe = HistGradientBoostingClassifier(
        max_iter=60, learning_rate=0.15, early_stopping=True, n_iter_no_change=4, random_state=0
    )
    probe.fit(features[train], groups[train])
    shares = pd.crosstab(y[train], groups[train], normalize="index").to_numpy()
    probed = probe.predict_proba(features[test])[np.arange(len(test)), groups[test]]
    return float(np.mean(np.log(probed) - np.log(shares[y[test], groups[test]])))


def distortion(before, after):
    """The mean squared change over the total variance."""
    before = np.asarray(before, dtype=float)
    return float(((after - before) ** 2).sum(axis=1).mean() / before.var(axis=0).sum())


def share_kept(before, after):
    """The mean share of each row's items, such as its neighbours, that are in its row of ``after`` too."""
    return np.mean([np.isin(old, new).mean() for old, new in zip(before, after, strict=True)])


def cpu_seconds(work, *args, **kwargs):
    """The result of the call, and the CPU time that it took."""
    start = time.process_time()
    result = work(*args, **kwargs)
    return result, time.process_time() - start


def mean_row(runs):
    """The mean of each figure over a list of dicts."""
    return pd.DataFrame(runs).mean().to_dict()


def mean_rows(runs, by):
    """A ``mean_row`` for each value of the key ``by``, in their order of appearance."""
    return pd.DataFrame(runs).groupby(by, sort=False).mean().reset_index().to_dict("records")


def print_table(title, rows, digits=3):
    """Print a list of dicts as a reStructuredText table, ready for the manual."""
    table = tabulate(rows, headers="keys", tablefmt="rst", floatfmt=f".{digits}f")
    print(f"\n{title}\n\n{table}", flush=True)


def run_parts(description, *functions):
    """Call the functions that the command line names, or all of them if it names none."""
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    names = parser.parse_args().parts
    if unknown := [name for name in names if name not in parts]:
        parser.error(f"There is no part {unknown[0]!r}. The parts are {', '.join(parts)}.")
    for name in names:
        parts[name]()
