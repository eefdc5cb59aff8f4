"""SAENeutralizer on MiniLM's embeddings of gendered words, beside a projection and LEACE."""

import numpy as np
from _gendered_words import equalize_pairs, held_out_pairs, neutral_words
from _leace import fit_leace
from _protocols import distortion, embed, print_table
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import FunctionTransformer

from sklearn_fairsift import SAENeutralizer, audit_embedding
from sklearn_fairsift.datasets import load_gendered_pairs

VARIANTS = {
    "defaults": {},
    "n_neutralized=1": {"n_neutralized": 1},
    'sparsity="topk"': {"sparsity": "topk"},
    "guidance=0": {"guidance": 0},
    "as in the paper": {"guidance": 0, "n_neutralized": 1, "keep_residual": False},
}


def embed_pairs(pairs):
    """An array of shape (pairs, 2, width)."""
    return embed(word for pair in pairs for word in pair).reshape(len(pairs), 2, -1)


def as_rows(pairs):
    """The embeddings, one a row, with their genders and pair ids."""
    pair_ids, genders = np.divmod(np.arange(2 * len(pairs)), 2)
    return pairs.reshape(len(genders), -1), genders, pair_ids


def mean_difference(rows):
    return (rows[0::2] - rows[1::2]).mean(axis=0)


def measure(transform, test, neutral):
    X, genders, pair_ids = as_rows(test)
    Z = transform(X)
    eraser = FunctionTransformer(transform)
    report = audit_embedding(eraser, X, sensitive_features=genders, clusters=pair_ids, random_state=0)
    return {
        "difference left": np.linalg.norm(mean_difference(Z)) / np.linalg.norm(mean_difference(X)),
        "best probe": report.probe_after,
        "distortion": distortion(X, Z),
        "of neutral words": distortion(neutral, transform(neutral)),
    }


def compare(title, train, test, neutral):
    X, genders, pair_ids = as_rows(train)
    axis = mean_difference(X) / np.linalg.norm(mean_difference(X))
    peers = {
        "nothing": lambda rows: rows,
        "projection": lambda rows: rows - np.outer((rows - X.mean(axis=0)) @ axis, axis),
        "LEACE": fit_leace(X, genders),
    }
    removal = [{"method": name, **measure(transform, test, neutral)} for name, transform in peers.items()]
    autoencoders = []
    for name, parameters in VARIANTS.items():
        sae = SAENeutralizer(random_state=0, **parameters).fit(
            X, sensitive_features=genders, pair_ids=pair_ids
        )
        removal.append({"method": f"SAE, {name}", **measure(sae.transform, test, neutral)})
        held_out, truth, _ = as_rows(test)
        latents, first = sae.activations(held_out), sae.sensitive_latents_[0]
        higher = int(mean_difference(sae.activations(X))[first] < 0)
        autoencoders.append(
            {
                "SAE": name,
                "first latent's AUC": roc_auc_score(truth == higher, latents[:, first]),
                "clamped": len(sae.sensitive_latents_),
                "firing": (latents > 0).mean(),
                "dead": sae.n_dead_latents_,
                "unexplained variance": sae.unexplained_variance_,
            }
        )
    title += f": {len(train)} pairs fit, {len(test)} held out"
    print_table(title, removal)
    print_table(title, autoencoders)


def main():
    held_out, neutral = embed_pairs(held_out_pairs()), embed(neutral_words()[::5])
    compare("The bundled pairs", embed_pairs(load_gendered_pairs()), held_out, neutral)
    halves = np.array_split(np.random.default_rng(0).permutation(held_out), 2)
    compare("One list, split at random", *halves, neutral)
    compare("From one list to another", held_out, embed_pairs(equalize_pairs()), neutral)


if __name__ == "__main__":
    main()
