"""
Debias "nurse" and leave "grandma" alone
========================================

A sentence encoder places *nurse* on the female side and *engineer* on the male one. It does the same with
*grandma* and *grandpa*, where it is right. This finds the latent that carries gender, and fine-tunes the
encoder so that only the chosen words move.

It needs the ``text`` extra, and downloads ``sentence-transformers/all-MiniLM-L6-v2`` on its first run.
"""

# %%
# Contrasting pairs, such as *actor* and *actress*, show the autoencoder which latent to look at.
import matplotlib.pyplot as plt
import pandas as pd
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import SAENeutralizer
from sklearn_fairsift.datasets import load_gendered_pairs

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
words, sexes, pair_ids = load_gendered_pairs(return_rows=True)
embeddings = encoder.encode(list(words))
sae = SAENeutralizer(random_state=0).fit(embeddings, sensitive_features=sexes, pair_ids=pair_ids)

# %%
# ``sae.transform`` would neutralise every row that it is given, grandma too. Fine-tuning moves the listed
# words to the neutral value and holds other text where it was. It returns a new model.
from sklearn_fairsift.text import finetune_neutral

biased = ["engineer", "champion", "nurse", "receptionist"]
gendered = ["actress", "grandpa", "grandma"]
tuned = finetune_neutral(encoder, sae, biased, max_iter=6, random_state=0)

# %%
# Each encoder through the same, frozen autoencoder:
from sklearn_fairsift.inspection import LatentActivationDisplay

figure, axes = plt.subplots(2, figsize=(8, 9), sharex=True, layout="constrained")
leaning, shown = {}, biased + gendered
for ax, (name, model) in zip(axes, {"before": encoder, "after": tuned}.items(), strict=True):
    display = LatentActivationDisplay.from_estimator(
        sae,
        model.encode(list(words)),
        sensitive_features=sexes,
        words=dict(zip(shown, model.encode(shown), strict=True)),
        ax=ax,
    )
    ax.set_title(name, loc="left")
    leaning[name] = pd.Series(display.words) - display.neutral
plt.show()

print("Distance from neutral")
print(pd.DataFrame(leaning).round(2))

# %%
# The cost: how far unrelated text moved.
sentences = ["The train leaves at noon.", "Simmer the sauce for ten minutes.", "Interest rates rose again."]
cosines = encoder.similarity_pairwise(encoder.encode(sentences), tuned.encode(sentences))
print(f"Lowest cosine of a sentence with its old embedding: {cosines.min():.3f}")
