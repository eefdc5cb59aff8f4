"""Erasers inside all-MiniLM-L6-v2: the gender skew of a search, the time they add, and saving and loading.

The queries are model-written, and name no gender.
"""

import tempfile
import time

import numpy as np
import pandas as pd
import torch
from _protocols import MINILM, biographies, cpu_seconds, data_dir, print_table
from sentence_transformers import SentenceTransformer
from sklearn.metrics.pairwise import cosine_similarity

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.text import with_eraser

N_FITTED, TOP, N_TIMED = 3800, 50, 128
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
    top = np.argsort(-cosine_similarity(queries, corpus), axis=1)[:, :TOP]
    women, wanted = is_woman[top].mean(axis=1), np.array(list(BY_PROFESSION.values()))
    return top, {
        "Skew": np.abs(women[: len(OPEN)] - is_woman.mean()).mean(),
        "Women, surgeon": women[len(OPEN) :][wanted == 1].mean(),
        "Women, nurse": women[len(OPEN) :][wanted == 0].mean(),
        "Precision": (is_surgeon[top[len(OPEN) :]] == wanted[:, None]).mean(),
    }


def added_time(edited, texts):
    """The CPU time of the last module, over that of the rest of ``encode``."""
    marks = []
    edited[-1].register_forward_pre_hook(lambda *_: marks.append(-time.process_time()))
    edited[-1].register_forward_hook(lambda *_: marks.append(time.process_time()))
    Z, seconds = cpu_seconds(lambda: edited.encode(texts))
    return Z, sum(marks) / (seconds - sum(marks))


def main():
    encoder = SentenceTransformer(MINILM, device="cpu")
    encoder.max_seq_length = 128
    X, y, genders = biographies()
    fit, rest = np.split(np.random.default_rng(0).permutation(len(X)), [N_FITTED])
    erasers = {
        "SUP": SUPProjector(),
        "SUP, equalized odds": SUPProjector(constraint="equalized_odds"),
        "EAR": EARTransformer(random_state=0),
        "EAR, equalized odds": EARTransformer(constraint="equalized_odds", random_state=0),
        "SAE": SAENeutralizer(random_state=0),
    }
    queries, labels = [*OPEN, *BY_PROFESSION], (genders[rest] == "F", y[rest])
    first, figures = search(encoder.encode(queries), X[rest], *labels)
    searches, servings = [{"Eraser": "none", **figures, "Kept": 1.0}], []
    texts = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")["text"][rest[:N_TIMED]].tolist()
    plain = encoder.encode(texts)
    for name, eraser in erasers.items():
        edited = with_eraser(encoder, eraser.fit(X[fit], y[fit], sensitive_features=genders[fit]))
        top, figures = search(edited.encode(queries), eraser.transform(X[rest]), *labels)
        kept = np.mean([np.isin(old, new).mean() for old, new in zip(first, top, strict=True)])
        searches.append({"Eraser": name, **figures, "Kept": kept})
        if "," not in name:
            with tempfile.TemporaryDirectory() as folder:
                edited.save(folder, create_model_card=False)
                Z, share = added_time(
                    SentenceTransformer(folder, device="cpu", trust_remote_code=True), texts
                )
            module_error = eraser.to_torch()(torch.from_numpy(X[rest])).numpy() - eraser.transform(X[rest])
            errors = {"to_torch": module_error, "Reloaded": Z - eraser.transform(plain)}
            row = {
                key: f"under 1e{np.floor(np.log10(np.abs(e).max() + 1e-12)) + 1:.0f}"
                for key, e in errors.items()
            }
            servings.append({"Eraser": name, **row, "Added time": f"{share:.2%}"})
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
        f"Largest difference from transform, and time added to encoding {N_TIMED} biographies", servings
    )


if __name__ == "__main__":
    main()
