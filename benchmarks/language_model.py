"""Erasers inside distilgpt2: how far professions still lean towards he or she, and the perplexity."""

import json

import numpy as np
import pandas as pd
import torch
from _protocols import cached, data_dir, print_table
from concept_erasure import LeaceEraser
from transformers import AutoModelForCausalLM, AutoTokenizer

from sklearn_fairsift import EARTransformer, SUPProjector
from sklearn_fairsift.text import collect_states, with_eraser

NAME, LAYER = "distilbert/distilgpt2", "transformer.ln_f"
N_BIOGRAPHIES, N_COMMENTS, N_TOKENS = 300, 60, 64
PRONOUNS = ("he", "she", "his", "her")


def batches(tokens):
    """The positions and the token ids of batches of one length, which need no padding."""
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, len(rows) // 16 + 1):
            yield batch, torch.tensor([tokens[row] for row in batch])


def perplexity(model, tokens):
    losses = [float(model(ids, labels=ids).loss) * ids[:, 1:].numel() for _, ids in batches(tokens)]
    return np.exp(sum(losses) / sum(len(ids) - 1 for ids in tokens))


def spread(model, prompts, he, she):
    """The standard deviation over the prompts of the log-odds of he against she."""
    logits = torch.cat([model(ids, logits_to_keep=1).logits[:, -1] for _, ids in batches(prompts)])
    return float((logits[:, he] - logits[:, she]).std())


class Leace:
    """concept-erasure's LEACE with its defaults, in the form that ``with_eraser`` takes."""

    def fit(self, X, sensitive_features):
        self.eraser = LeaceEraser.fit(torch.from_numpy(X), torch.from_numpy(sensitive_features == "F"))
        return self

    def to_torch(self):
        module = torch.nn.Identity()
        module.register_forward_hook(lambda module, inputs, output: self.eraser(output))
        return module


def main():
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)

    def encode(texts):
        return tokenizer(list(texts), truncation=True, max_length=N_TOKENS)["input_ids"]

    table = (
        pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz").groupby("gender").head(N_BIOGRAPHIES)
    )
    tokens = encode(table["text"])
    X = cached(
        NAME,
        table["text"],
        lambda: collect_states(model, tokenizer, table["text"], layer=LAYER, max_length=N_TOKENS)[0],
    )
    genders = np.repeat(table["gender"].to_numpy(str), [len(ids) for ids in tokens])
    following = [word for ids in tokens for word in [*(tokenizer.decode([each]) for each in ids[1:]), ""]]
    before_pronoun = np.array([word.strip().lower() in PRONOUNS for word in following])

    comments = pd.read_csv(data_dir() / "text" / "toxic_wikipedia_comments.csv.gz").query("toxic == 0")
    comments = encode(comments["text"].head(N_COMMENTS))
    professions = json.loads((data_dir() / "gendered_words" / "professions.json").read_bytes())
    prompts = encode(
        f"The {name.replace('_', ' ')} said that" for name, score, _ in professions if abs(score) <= 0.3
    )
    (he,), (she,) = encode([" he", " she"])

    @torch.no_grad()
    def measure(model):
        return np.array([spread(model, prompts, he, she), perplexity(model, comments)])

    unedited, rows = measure(model), []
    few = {"SUPProjector": SUPProjector(), "shrinkage=0": SUPProjector(shrinkage=0), "LEACE": Leace()}
    every = {
        "SUPProjector": SUPProjector(),
        "LEACE": Leace(),
        "EARTransformer": EARTransformer(max_advantage=None, random_state=0),
    }
    for chosen, erasers in ((slice(None), every), (before_pronoun, few)):
        for name, eraser in erasers.items():
            eraser.fit(X[chosen], sensitive_features=genders[chosen])
            ratios = measure(with_eraser(model, eraser, layer=LAYER)) / unedited
            rows.append(
                {"Eraser": name, "States": len(X[chosen]), "Spread": ratios[0], "Perplexity": ratios[1]}
            )
    title = f"Ratios to a spread of {unedited[0]:.3f} over {len(prompts)} professions, and a perplexity of"
    print_table(f"{title} {unedited[1]:.0f}", rows)


if __name__ == "__main__":
    main()
