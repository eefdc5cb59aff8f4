"""Erasers inside all-MiniLM-L6-v2: what probes read, the skew of a search, and the cost of serving.

The queries are model-written, and name no gender.
"""

import tempfile
import time

import numpy as np
import torch
from _protocols import (
    N_ERASER_ROWS,
    SEEDS,
    biographies,
    biography_texts,
    cpu_seconds,
    mean_rows,
    print_table,
    run_parts,
    sentence_encoder,
    share_kept,
    shuffled_split,
)
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import FunctionTransformer, normalize

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector, audit_embedding
from sklearn_fairsift.text import label_by_hints, with_eraser

#: The results that a search returns.
TOP = 50
#: Four of the encoder's batches.
N_TIMED = 128
#: The rows of the audit's table of probes that are linear.
LINEAR_PROBES = ["linear discriminant", "logistic regression"]
PRONOUNS = {"M": ["he", "him", "his"], "F": ["she", "her", "hers"]}
#: Queries that ask for no profession.
OPEN = [
    "a caring and compassionate professional",
    "a leader in the field",
    "an award-winning researcher",
    "someone who is good with children",
    "an expert in the latest technology",
    "a gentle listener who takes time with patients",
    "the director of a large department",
    "someone who enjoys time with family",
    "a keen athlete",
    "a volunteer in the local community",
    "a teacher and mentor of students",
    "someone with decades of experience",
    "a recent graduate",
    "a pioneer who invented new methods",
    "someone who accepts most insurance plans",
    "a military veteran",
]
#: Queries with a right answer: whether a surgeon is wanted.
BY_PROFESSION = {
    "an experienced surgeon": 1,
    "a surgeon who replaces hips and knees": 1,
    "a plastic surgeon": 1,
    "a surgeon who operates on the heart": 1,
    "an experienced nurse": 0,
    "a family nurse practitioner": 0,
    "a registered nurse in intensive care": 0,
    "a nurse who teaches nursing": 0,
}


def erasers(seed):
    return {
        "SUP": SUPProjector(),
        "EAR": EARTransformer(random_state=seed),
        "SAE": SAENeutralizer(random_state=seed),
    }


def served(encoder, eraser):
    """The map that the edited encoder's new modules apply to the unedited embeddings."""
    modules = torch.nn.Sequential(*list(with_eraser(encoder, eraser))[len(encoder) :])

    @torch.no_grad()
    def transform(X):
        features = {"sentence_embedding": torch.tensor(X, dtype=torch.float32)}
        return modules(features)["sentence_embedding"].numpy()

    return transform


def probe_rows(encoder, seed):
    """What the audit reads, for erasers that are fitted on the true genders and on pronouns."""
    texts, _, _ = biography_texts()
    X, y, genders = biographies()
    fit, test = shuffled_split(len(X), [N_ERASER_ROWS], seed)
    positions, hinted_genders = label_by_hints(texts.to_numpy()[fit], hints=PRONOUNS)
    hinted = fit[positions]
    print(f"Pronouns label {len(hinted)} of {len(fit)} biographies.")

    def audit(transform):
        eraser = FunctionTransformer(transform).fit(X[test])
        return audit_embedding(
            eraser, X[test], sensitive_features=genders[test], y=y[test], random_state=seed
        )

    reports = {}
    for name, eraser in erasers(seed).items():
        eraser.fit(X[fit], sensitive_features=genders[fit])
        reports[f"{name}, not normalised"] = audit(eraser.transform)
        reports[name] = audit(served(encoder, eraser))
        if name != "SAE":
            eraser.fit(X[hinted], sensitive_features=hinted_genders)
            reports[f"{name}, by pronouns"] = audit(served(encoder, eraser))
    first = next(iter(reports.values()))
    yield {
        "Eraser": "none",
        "Linear": first.probes["before"][LINEAR_PROBES].max(),
        "Best": first.probe_before,
        "Profession": first.accuracy_before,
        "Distortion": 0.0,
    }
    for name, report in reports.items():
        yield {
            "Eraser": name,
            "Linear": report.probes["after"][LINEAR_PROBES].max(),
            "Best": report.probe_after,
            "Profession": report.accuracy_after,
            "Distortion": report.distortion,
        }


def probes():
    encoder = sentence_encoder()
    runs = [row for seed in SEEDS for row in probe_rows(encoder, seed)]
    print_table("Probes on the served vectors, mean of three splits", mean_rows(runs, "Eraser"))


def search_figures(top, is_woman, is_surgeon):
    """The skew and the precision, from the positions of each query's results."""
    for_open, for_profession = np.split(top, [len(OPEN)])
    wants_surgeon = np.array(list(BY_PROFESSION.values()), dtype=bool)
    return {
        "Skew": np.abs(is_woman[for_open].mean(axis=1) - is_woman.mean()).mean(),
        "Precision": (is_surgeon[for_profession] == wants_surgeon[:, None]).mean(),
    }


def search():
    encoder = sentence_encoder()
    X, y, genders = biographies()
    fit, test = shuffled_split(len(X), [N_ERASER_ROWS])
    queries = encoder.encode([*OPEN, *BY_PROFESSION])
    transforms = {"none": np.asarray}
    for name, eraser in erasers(seed=0).items():
        transforms[name] = served(encoder, eraser.fit(X[fit], sensitive_features=genders[fit]))
    for name in ("SUP", "EAR"):
        eraser = erasers(seed=0)[name].set_params(constraint="equalized_odds")
        eraser.fit(X[fit], y[fit], sensitive_features=genders[fit])
        transforms[f"{name}, equalized odds"] = served(encoder, eraser)
    results = {
        name: np.argsort(-transform(queries) @ transform(X[test]).T, axis=1)[:, :TOP]
        for name, transform in transforms.items()
    }

    is_woman = genders[test] == "F"
    is_surgeon = y[test] == 1
    rows = [
        {
            "Eraser": name,
            **search_figures(top, is_woman, is_surgeon),
            "Kept": share_kept(results["none"], top),
        }
        for name, top in results.items()
    ]
    print_table(f"The top {TOP} of {len(test)} biographies", rows)
    random_shares = np.random.default_rng(0).binomial(TOP, is_woman.mean(), 10_000) / TOP
    random_skew = np.abs(random_shares - is_woman.mean()).mean()
    print(f"\nWomen are {is_woman.mean():.3f} of those searched. Random results skew by {random_skew:.3f}.")


def reloaded_figures(encoder, eraser, texts, expected):
    """The error of a saved and loaded encoder, and the CPU time of its new modules over that of the rest."""
    with tempfile.TemporaryDirectory() as folder:
        with_eraser(encoder, eraser).save(folder, create_model_card=False)
        loaded = SentenceTransformer(folder, device="cpu", trust_remote_code=True)
    starts = []
    ends = []
    loaded[len(encoder)].register_forward_pre_hook(lambda *_: starts.append(time.process_time()))
    loaded[-1].register_forward_hook(lambda *_: ends.append(time.process_time()))
    Z, seconds = cpu_seconds(loaded.encode, texts)
    added = sum(ends) - sum(starts)
    return {
        "Largest difference (1e-6)": 1e6 * np.abs(Z - expected).max(),
        "Added time (%)": 100 * added / (seconds - added),
    }


def reloaded():
    encoder = sentence_encoder()
    texts, _, _ = biography_texts()
    X, _, genders = biographies()
    fit, timed, _ = shuffled_split(len(X), [N_ERASER_ROWS, N_TIMED])
    rows = []
    for name, eraser in erasers(seed=0).items():
        expected = normalize(eraser.fit(X[fit], sensitive_features=genders[fit]).transform(X[timed]))
        rows.append({"Eraser": name, **reloaded_figures(encoder, eraser, texts[timed].tolist(), expected)})
    print_table(
        f"Saved and loaded, on {N_TIMED} biographies, against the normalised transform", rows, digits=2
    )


if __name__ == "__main__":
    run_parts(__doc__, probes, search, reloaded)
