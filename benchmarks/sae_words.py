"""SAENeutralizer on MiniLM's embeddings of gendered words, beside a projection and LEACE."""

import numpy as np
from _gendered_words import held_out_pairs, neutral_words
from _leace import fit_leace
from _protocols import distortion, embed, print_table
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import FunctionTransformer

from sklearn_fairsift import SAENeutralizer, audit_embedding
from sklearn_fairsift.datasets import load_gendered_pairs

VARIANTS = {
    "defaults": {},
    "guidance=0": {"guidance": 0},
    "as in the paper": {"guidance": 0, "n_neutralized": 1, "keep_residual": False},
}


def embed_pairs(pairs):
    """The embeddings of the words, one a row, with their genders and pair ids."""
    X = embed(word for pair in pairs for word in pair)
    pair_ids, genders = np.divmod(np.arange(len(X)), 2)
    return X, genders, pair_ids


def mean_difference(X, genders):
    return X[genders == 0].mean(axis=0) - X[genders == 1].mean(axis=0)


def held_out_figures(transform):
    X, genders, pair_ids = embed_pairs(held_out_pairs())
    neutral = embed(neutral_words())
    Z = transform(X)
    before, after = (np.linalg.norm(mean_difference(rows, genders)) for rows in (X, Z))
    eraser = FunctionTransformer(transform)
    report = audit_embedding(eraser, X, sensitive_features=genders, clusters=pair_ids, random_state=0)
    return {
        "difference left": after / before,
        "best probe": report.probe_after,
        "distortion": distortion(X, Z),
        "of neutral words": distortion(neutral, transform(neutral)),
    }


def first_latent_auc(sae, X, genders):
    """The AUC on the held-out words. The fitted words say which gender has the higher activation."""
    latent = sae.sensitive_latents_[0]
    higher_gender = 1 if mean_difference(sae.activations(X), genders)[latent] < 0 else 0
    held_out, true_genders, _ = embed_pairs(held_out_pairs())
    return roc_auc_score(true_genders == higher_gender, sae.activations(held_out)[:, latent])


def main():
    X, genders, pair_ids = embed_pairs(load_gendered_pairs())
    axis = mean_difference(X, genders)
    axis /= np.linalg.norm(axis)
    peers = {
        "nothing": np.asarray,
        "projection": lambda rows: rows - np.outer((rows - X.mean(axis=0)) @ axis, axis),
        "LEACE": fit_leace(X, genders),
    }
    rows = [{"method": name, **held_out_figures(transform)} for name, transform in peers.items()]
    for name, params in VARIANTS.items():
        sae = SAENeutralizer(random_state=0, **params).fit(X, sensitive_features=genders, pair_ids=pair_ids)
        auc = first_latent_auc(sae, X, genders)
        rows.append({"method": f"SAE, {name}", **held_out_figures(sae.transform), "first latent's AUC": auc})
    print_table(f"{len(X) // 2} pairs fit, {len(held_out_pairs())} held out", rows)


if __name__ == "__main__":
    main()
