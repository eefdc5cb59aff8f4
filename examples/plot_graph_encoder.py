"""
A graph network as the encoder
==============================

Neighbours in a graph resemble each other, so a graph network can learn a node's group from its edges alone.
The encoder here holds the graph, and ``X`` is a column of node numbers, which scikit-learn can split like any
other rows.

It needs ``torch_geometric``, and ``FAIRSIFT_DATA`` set to the folder that holds ``graph/german_nodes.csv.gz``
and ``graph/german_edges.csv.gz``: Hofmann's 1,000 German credit applicants, whom Agarwal et al. (2021) linked
by similarity. For a graph of your own, replace the first cell.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import scale
from torch_geometric.utils import to_undirected

if not os.environ.get("FAIRSIFT_DATA"):
    raise SystemExit("Set FAIRSIFT_DATA to the folder that holds graph/german_nodes.csv.gz.")
folder = Path(os.environ["FAIRSIFT_DATA"]) / "graph"
nodes = pd.read_csv(folder / "german_nodes.csv.gz", index_col="node")
y, gender = nodes.pop("GoodCustomer").to_numpy(), nodes.pop("Gender").to_numpy()
features = torch.tensor(scale(pd.get_dummies(nodes, dtype=float)), dtype=torch.float32)
edges = to_undirected(torch.tensor(pd.read_csv(folder / "german_edges.csv.gz").to_numpy().T))

share = np.mean(gender[edges[0]] == gender[edges[1]])
print(f"{share:.0%} of the edges join two people of the same gender")

# %%
# The graph is kept in buffers, so that it follows the module to a GPU. ``forward`` embeds every node and
# returns those asked for.
from torch_geometric.nn import SAGEConv


class GraphEncoder(torch.nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.register_buffer("features", features)
        self.register_buffer("edges", edges)
        self.embed = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(features.shape[1], 8))
        self.convolve = SAGEConv(8, n_outputs)

    def forward(self, node_numbers):
        return self.convolve(self.embed(self.features).relu(), self.edges)[node_numbers[:, 0]]


# %%
# Only the training nodes' labels and genders are seen in ``fit``. The other nodes take part as neighbours.
from sklearn.model_selection import train_test_split

from sklearn_fairsift import IterativeSifting, audit

X = np.arange(len(y))[:, None]
train, test = train_test_split(np.arange(len(y)), test_size=0.4, stratify=y, random_state=0)

models = {}
for name, strength in {"ordinary": 0, "sifted": 1}.items():
    model = IterativeSifting(encoder=GraphEncoder, lambda_sift=strength, random_state=0)
    models[name] = model.fit(X[train], y[train], sensitive_features=gender[train])
    report = audit(model, X[test], y[test], sensitive_features=gender[test], random_state=0)
    print(f"{name}: accuracy {report.accuracy:.3f}, gap {report.gap:.3f}, leakage {report.leakage:.3f}")
    print(f"  {report.verdict}")
print(f"Calling everyone a good customer has accuracy {report.majority_rate:.3f}")

# %%
# The task is hard, and 400 test nodes say little about a gap: the leakage is the clearer measure here. A
# sifted embedding often keeps a single dimension for a binary task, which t-SNE draws as a curve.
from sklearn_fairsift.inspection import EmbeddingDisplay

EmbeddingDisplay.from_estimator(models, X[test], sensitive_features=gender[test], random_state=0)
plt.show()
