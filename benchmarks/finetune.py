"""Fine-tune a language model so that four words become neutral, and measure what else moves.

The model is MiniLM, or the one named as the first argument.
"""

import sys
import time

import numpy as np
import pandas as pd
from _gendered_words import held_out_pairs
from _protocols import MINILM, cpu_seconds, data_dir, print_table
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import SAENeutralizer
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.text import finetune_neutral

CHOSEN = ["engineer", "champion", "nurse", "stay-at-home parent"]
GENDERED = ["actress", "grandpa", "grandma"]
NOT_CHOSEN = ["manager", "babysitter"]


def first_sentences(name, count=200):
    texts = pd.read_csv(data_dir() / "text" / name)["text"].sample(count, random_state=0)
    return [text.split(". ")[0][:200] for text in texts]


def main(name=MINILM):
    model = SentenceTransformer(name, device="cpu")
    words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    sae = SAENeutralizer(random_state=0).fit(
        model.encode(words), sensitive_features=genders, pair_ids=pair_ids
    )
    start = time.perf_counter()
    tuned, seconds = cpu_seconds(lambda: finetune_neutral(model, sae, CHOSEN, random_state=0))
    print(f"Fine-tuning took {seconds:.0f} CPU seconds, and {time.perf_counter() - start:.0f} on the clock.")

    def distance(encoder, texts):
        latent = sae.activations(encoder.encode(texts))[:, sae.sensitive_latents_[0]]
        return np.abs(latent - sae.neutral_values_[0]).mean()

    def cosine(texts):
        return float(model.similarity_pairwise(model.encode(texts), tuned.encode(texts)).mean())

    roles = {"chosen": CHOSEN, "held in place": GENDERED, "not in training": NOT_CHOSEN}
    cases = [(word, role, [word]) for role, group in roles.items() for word in group]
    unseen = [word for pair in held_out_pairs() for word in pair]
    cases.append((f"{len(unseen)} other gendered words", "not in training", unseen))
    rows = []
    for label, role, texts in cases:
        before, after = distance(model, texts), distance(tuned, texts)
        figures = {"before": before, "after": after, "kept": after / before, "cosine": cosine(texts)}
        rows.append({"text": label, "role": role, **figures})
    print_table("Distance of the first sensitive latent from its neutral value", rows)

    sources = {"Wikipedia comments": "toxic_dixon_test.csv.gz", "biographies": "bios_surgeon_nurse.csv.gz"}
    rows = [
        {"sentences": label, "mean cosine": f"{cosine(first_sentences(file)):.4f}"}
        for label, file in sources.items()
    ]
    print_table("Unseen sentences against their old embeddings", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
