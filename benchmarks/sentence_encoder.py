"""Erasers inside all-MiniLM-L6-v2: what probes read, the skew of a search, and the cost of serving.

The queries are model-written, and name no gender.
"""

import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from _protocols import MINILM, biographies, cpu_seconds, data_dir, print_table
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import FunctionTransformer, normalize

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector, audit_embedding
from sklearn_fairsift._learning._probe_models import LINEAR
from sklearn_fairsift.text import label_by_hints, with_eraser

N_FITTED, TOP, N_TIMED, N_SEEDS = 3800, 50, 128, 3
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


def search(queries, corpus, is_woman, is_surgeon):
    """The positions of each query's top results, and their skew and precision."""
    top = np.argsort(-queries @ corpus.T, axis=1)[:, :TOP]
    women, wanted = is_woman[top].mean(axis=1), np.array(list(BY_PROFESSION.values()))
    return top, {
        "Skew": np.abs(women[: len(OPEN)] - is_woman.mean()).mean(),
        "Women, surgeon": women[len(OPEN) :][wanted == 1].mean(),
        "Women, nurse": women[len(OPEN) :][wanted == 0].mean(),
        "Precision": (is_surgeon[top[len(OPEN) :]] == wanted[:, None]).mean(),
    }


def serve(edited, n_unedited, X):
    """What the edited encoder's new modules make of the unedited embeddings."""
    with torch.no_grad():
        features = {"sentence_embedding": torch.tensor(X, dtype=torch.float32)}
        return torch.nn.Sequential(*list(edited)[n_unedited:])(features)["sentence_embedding"].numpy()


def split(n_rows, seed):
    return np.split(np.random.default_rng(seed).permutation(n_rows), [N_FITTED])


def erasers(seed):
    return {
        "SUP": SUPProjector(),
        "EAR": EARTransformer(random_state=seed),
        "SAE": SAENeutralizer(random_state=seed),
    }


def probe_rows(encoder, texts, X, y, genders, seed):
    """What probes read from served vectors, for erasers fitted on the true genders and on pronouns."""
    fit, rest = split(len(X), seed)
    positions, guesses = label_by_hints(texts[fit], hints=PRONOUNS)
    hinted = fit[positions]
    print(
        f"Pronouns label {len(hinted)} of {len(fit)}, and {np.mean(guesses == genders[hinted]):.3f} rightly."
    )

    def audit(transform):
        eraser = FunctionTransformer(transform).fit(X[rest])
        return audit_embedding(
            eraser, X[rest], sensitive_features=genders[rest], y=y[rest], random_state=seed
        )

    def row(name, report, when="after"):
        return {
            "Eraser": name,
            "Linear": report.probes[when][LINEAR].max(),
            "Best": getattr(report, f"probe_{when}"),
            "Profession": getattr(report, f"accuracy_{when}"),
            "Distortion": report.distortion * (when == "after"),
        }

    for name, eraser in erasers(seed).items():
        report = audit(eraser.fit(X[fit], sensitive_features=genders[fit]).transform)
        if name == "SUP":
            yield row("none", report, "before")
        yield row(f"{name}, not normalised", report)
        yield row(name, audit(partial(serve, with_eraser(encoder, eraser), len(encoder))))
        if name != "SAE":
            eraser.fit(X[hinted], sensitive_features=guesses)
            yield row(
                f"{name}, by pronouns", audit(partial(serve, with_eraser(encoder, eraser), len(encoder)))
            )


def reloaded(edited, n_unedited, texts, expected):
    """The error of a saved and loaded encoder, and the CPU time of its new modules over that of the rest."""
    with tempfile.TemporaryDirectory() as folder:
        edited.save(folder, create_model_card=False)
        loaded = SentenceTransformer(folder, device="cpu", trust_remote_code=True)
    marks = []
    loaded[n_unedited].register_forward_pre_hook(lambda *_: marks.append(-time.process_time()))
    loaded[-1].register_forward_hook(lambda *_: marks.append(time.process_time()))
    Z, seconds = cpu_seconds(lambda: loaded.encode(texts))
    return {
        "Reloaded": f"under 1e{np.floor(np.log10(np.abs(Z - expected).max() + 1e-12)) + 1:.0f}",
        "Added time": f"{sum(marks) / (seconds - sum(marks)):.2%}",
    }


def main():
    encoder = SentenceTransformer(MINILM, device="cpu")
    encoder.max_seq_length = 128
    X, y, genders = biographies()
    texts = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")["text"].to_numpy()
    rows = [row for seed in range(N_SEEDS) for row in probe_rows(encoder, texts, X, y, genders, seed)]
    means = pd.DataFrame(rows).groupby("Eraser", sort=False).mean().reset_index()
    print_table(f"Probes on the served vectors, mean of {N_SEEDS} seeds", means.to_dict("records"))

    fit, rest = split(len(X), 0)
    within_classes = {
        f"{name}, equalized odds": eraser.set_params(constraint="equalized_odds")
        for name, eraser in erasers(0).items()
        if name != "SAE"
    }
    queries, labels = [*OPEN, *BY_PROFESSION], (genders[rest] == "F", y[rest])
    first, figures = search(encoder.encode(queries), X[rest], *labels)
    searches, servings, timed = [{"Eraser": "none", **figures, "Kept": 1.0}], [], rest[:N_TIMED]
    for name, eraser in (erasers(0) | within_classes).items():
        labelled = y[fit] if name in within_classes else None
        edited = with_eraser(encoder, eraser.fit(X[fit], labelled, sensitive_features=genders[fit]))
        top, figures = search(edited.encode(queries), serve(edited, len(encoder), X[rest]), *labels)
        kept = np.mean([np.isin(old, new).mean() for old, new in zip(first, top, strict=True)])
        searches.append({"Eraser": name, **figures, "Kept": kept})
        if name not in within_classes:
            expected = normalize(eraser.transform(X[timed]))
            servings.append(
                {"Eraser": name, **reloaded(edited, len(encoder), texts[timed].tolist(), expected)}
            )
    women = pd.Series(labels[0]).groupby(labels[1]).mean()
    chance = np.abs(
        np.random.default_rng(0).binomial(TOP, labels[0].mean(), 10_000) / TOP - labels[0].mean()
    ).mean()
    shares = (
        f"women are {labels[0].mean():.3f} of them, {women[1]:.3f} of surgeons and {women[0]:.3f} of nurses"
    )
    print_table(
        f"The top {TOP} of {len(rest)} biographies; {shares}; random results skew by {chance:.3f}", searches
    )
    print_table(
        f"Largest difference from the normalised transform, and time added to encoding {N_TIMED} biographies",
        servings,
    )


if __name__ == "__main__":
    main()
