"""Erasers inside distilgpt2: how far professions still lean towards he or she, and the perplexity."""

import json

import numpy as np
import torch
from _protocols import batches_of_one_length, cached, data_dir, print_table, read_table
from concept_erasure import LeaceEraser
from transformers import AutoModelForCausalLM, AutoTokenizer

from sklearn_fairsift import EARTransformer, SUPProjector
from sklearn_fairsift.text import collect_states, with_eraser

MODEL = "distilbert/distilgpt2"
#: The last layer norm, whose output the language-model head reads.
LAYER = "transformer.ln_f"
#: With these sizes, the script takes a few minutes on one core.
N_BIOGRAPHIES_EACH = 300
N_COMMENTS = 60
MAX_TOKENS = 64
BATCH_SIZE = 16
PRONOUNS = ("he", "she", "his", "her")
#: Bolukbasi et al. rate a word from -1 to 1 for its gender by definition, as in "waitress".
MAX_DEFINITIONAL_SCORE = 0.3


def batches(tokens):
    for batch in batches_of_one_length(tokens, BATCH_SIZE):
        yield torch.tensor([tokens[row] for row in batch])


def perplexity(model, tokens):
    losses = [float(model(ids, labels=ids).loss) * ids[:, 1:].numel() for ids in batches(tokens)]
    return np.exp(sum(losses) / sum(len(ids) - 1 for ids in tokens))


def log_odds_std(model, prompts, he, she):
    """The standard deviation over the prompts of the log-odds of he against she."""
    logits = torch.cat([model(ids, logits_to_keep=1).logits[:, -1] for ids in batches(prompts)])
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


def encode(tokenizer, texts):
    return tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]


def biography_states(model, tokenizer):
    """The layer's state at each token, the gender of its biography, and whether a pronoun comes next."""
    table = read_table("bios_surgeon_nurse", "text").groupby("gender").head(N_BIOGRAPHIES_EACH)

    def compute():
        states, _ = collect_states(model, tokenizer, table["text"], layer=LAYER, max_length=MAX_TOKENS)
        return states

    tokens = encode(tokenizer, table["text"])
    genders = np.repeat(table["gender"].to_numpy(str), [len(ids) for ids in tokens])
    precedes_pronoun = []
    for ids in tokens:
        precedes_pronoun += [tokenizer.decode([token]).strip().lower() in PRONOUNS for token in ids[1:]]
        precedes_pronoun.append(False)  # nothing follows the last token
    return cached(MODEL, table["text"], compute), genders, np.array(precedes_pronoun)


def profession_prompts():
    professions = json.loads((data_dir() / "gendered_words" / "professions.json").read_bytes())
    names = [name for name, score, _ in professions if abs(score) <= MAX_DEFINITIONAL_SCORE]
    return [f"The {name.replace('_', ' ')} said that" for name in names]


def main():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    X, genders, precedes_pronoun = biography_states(model, tokenizer)
    harmless = read_table("toxic_wikipedia_comments", "text").query("toxic == 0")
    comments = encode(tokenizer, harmless["text"].head(N_COMMENTS))
    prompts = encode(tokenizer, profession_prompts())
    [he], [she] = encode(tokenizer, [" he", " she"])

    @torch.no_grad()
    def measure(model):
        return {"Bias": log_odds_std(model, prompts, he, she), "Perplexity": perplexity(model, comments)}

    unedited = measure(model)
    print_table(f"The unedited model, on {len(prompts)} professions", [unedited])
    every_token = np.ones(len(X), dtype=bool)
    cases = [
        ("SUPProjector", SUPProjector(), every_token),
        ("LEACE", Leace(), every_token),
        ("EARTransformer", EARTransformer(max_advantage=None, random_state=0), every_token),
        ("SUPProjector", SUPProjector(), precedes_pronoun),
        ("shrinkage=0", SUPProjector(shrinkage=0), precedes_pronoun),
        ("LEACE", Leace(), precedes_pronoun),
    ]
    rows = []
    for name, eraser, fit in cases:
        eraser.fit(X[fit], sensitive_features=genders[fit])
        edited = measure(with_eraser(model, eraser, layer=LAYER))
        ratios = {figure: edited[figure] / unedited[figure] for figure in edited}
        rows.append({"Eraser": name, "States": int(fit.sum()), **ratios})
    print_table("Ratios to the unedited model", rows)


if __name__ == "__main__":
    main()
