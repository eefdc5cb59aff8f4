"""
A pretrained text encoder
=========================

Fine-tune a small pretrained transformer to tell a surgeon's biography from a nurse's, with equal error rates
for women and men. ``X`` is the tokenizer's output as it comes.

It needs ``transformers``, and ``FAIRSIFT_DATA`` set to the folder that holds
``text/bios_surgeon_nurse.csv.gz``, from Bias in Bios (De-Arteaga et al., 2019). For texts of your own,
replace the first cell.
"""

# %%
import os
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

if not os.environ.get("FAIRSIFT_DATA"):
    raise SystemExit("Set FAIRSIFT_DATA to the folder that holds text/bios_surgeon_nurse.csv.gz.")
table = pd.read_csv(Path(os.environ["FAIRSIFT_DATA"]) / "text" / "bios_surgeon_nurse.csv.gz")
train, test = train_test_split(table, train_size=3000, random_state=0)

# %%
# The encoder averages the transformer's states, and ends in a linear layer. To keep this quick on a CPU, it
# has only the first of the model's six layers, and leaves the word vectors as they are.
from torch import nn
from transformers import AutoModel, AutoTokenizer, logging

logging.set_verbosity_error()  # it would list the layers that are left out
logging.disable_progress_bar()
NAME = "sentence-transformers/all-MiniLM-L6-v2"


class TextEncoder(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.transformer = AutoModel.from_pretrained(NAME, num_hidden_layers=1, add_pooling_layer=False)
        self.transformer.embeddings.requires_grad_(False)
        self.output = nn.Linear(self.transformer.config.hidden_size, n_outputs)

    def forward(self, input_ids, attention_mask):
        states = self.transformer(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask[..., None]
        return self.output((states * mask).sum(1) / mask.sum(1))


tokenizer = AutoTokenizer.from_pretrained(NAME)


def tokenize(texts):
    options = {"padding": True, "truncation": True, "max_length": 32, "return_token_type_ids": False}
    return tokenizer(list(texts), return_tensors="pt", **options)


# %%
# A transformer needs smaller batches and a lower learning rate than the defaults, which suit tables.
from sklearn_fairsift import IterativeSifting, audit_predictions

for name, strength in {"ordinary": 0, "sifted": 1}.items():
    model = IterativeSifting(
        encoder=TextEncoder,
        lambda_sift=strength,
        batch_size=32,
        learning_rate=0.001,
        max_iter=2,
        random_state=0,
    )
    model.fit(tokenize(train["text"]), train["profession"], sensitive_features=train["gender"])
    predicted = model.predict(tokenize(test["text"]))
    report = audit_predictions(test["profession"], predicted, sensitive_features=test["gender"])
    low, high = model.gap_interval_
    print(
        f"{name}: accuracy {report.accuracy:.3f}, gap {report.gap:.3f} (fit expected {low:.2f} to {high:.2f})"
    )

# %%
# The trained network is an ordinary torch module, which takes texts of any length.
network = model.to_torch()
chances = network(**tokenize(["She repairs heart valves and leads the transplant team."])).softmax(1)
print(dict(zip(model.classes_, chances[0].tolist(), strict=True)))
