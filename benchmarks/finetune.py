"""Fine-tune a language model so that four words become neutral, and measure what else moves.

The model is MiniLM, or the one named as the first argument.
"""

import sys

import numpy as np
from _gendered_words import held_out_pairs
from _protocols import MINILM, print_table, read_table
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import SAENeutralizer
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.text import finetune_neutral

CHOSEN = ["engineer", "champion", "nurse", "stay-at-home parent"]
NOT_CHOSEN = ["manager", "babysitter"]


def first_sentences(name, n_texts=200, max_characters=200):
    texts = read_table(name, "text")["text"].sample(n_texts, random_state=0)
    return [text.split(". ")[0][:max_characters] for text in texts]


def main(name=MINILM):
    model = SentenceTransformer(name, device="cpu")
    words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    sae = SAENeutralizer(random_state=0)
    sae.fit(model.encode(words), sensitive_features=genders, pair_ids=pair_ids)
    tuned = finetune_neutral(model, sae, CHOSEN, random_state=0)

    def distance(encoder, texts):
        latent = sae.activations(encoder.encode(texts))[:, sae.sensitive_latents_[0]]
        return np.abs(latent - sae.neutral_values_[0]).mean()

    def cosine(texts):
        return float(model.similarity_pairwise(model.encode(texts), tuned.encode(texts)).mean())

    unseen = [word for pair in held_out_pairs() for word in pair]
    cases = {f"{word}, chosen": [word] for word in CHOSEN}
    cases |= {word: [word] for word in NOT_CHOSEN}
    cases[f"{len(unseen)} unseen gendered words"] = unseen
    rows = [
        {"text": label, "kept": distance(tuned, texts) / distance(model, texts), "cosine": cosine(texts)}
        for label, texts in cases.items()
    ]
    print_table("The share kept of the first sensitive latent's distance from its neutral value", rows)

    sources = {"Wikipedia comments": "toxic_dixon_test", "biographies": "bios_surgeon_nurse"}
    rows = [{"sentences": label, "cosine": cosine(first_sentences(file))} for label, file in sources.items()]
    print_table("Unseen sentences against their old embeddings", rows, digits=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
