"""Save one small model of each kind, with its output, in the current format. Run it once for each format."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from torch import nn

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift._saving import FORMAT_VERSION


def main():
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 1000)
    numbers = (rng.normal(size=(1000, 3)) + np.outer(sex == "M", [1, 0, 2])).round(2)
    y = np.where(numbers[:, 0] + numbers[:, 1] > 0.5, "yes", "no")
    plain = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(sex=sex)
    table = plain.assign(job=rng.choice(["clerk", "nurse", "pilot"], 1000), b=plain["b"].mask(plain["c"] > 3))
    coded = np.c_[numbers, sex == "M"]

    named, small = {"sensitive_columns": ["sex"], "random_state": 0}, {"hidden_layer_sizes": (8,)}
    placed = {"sensitive_columns": [3], "random_state": 0}
    cases = {
        "sifting_table": (IterativeSifting(**named, **small).fit(table, y), table),
        "sifting_paper": (IterativeSifting.from_paper(**named, **small).fit(table, y), table),
        "sifting_sparse": (IterativeSifting(**placed, **small).fit(sparse.csr_array(coded), y), coded),
        "sifting_custom": (IterativeSifting(**placed, encoder=nn.Linear).fit(coded, y), coded),
        "sup": (SUPProjector(**named).fit(plain), plain),
        "sup_partial": (SUPProjector(**named).partial_fit(plain), plain),
        "sae": (SAENeutralizer(**named, n_latents=8).fit(plain), plain),
        "ear": (EARTransformer(**named, n_hidden=8).fit(plain), plain),
    }
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir()  # fails if it exists: the models of a released format are never made again
    for name, (model, X) in cases.items():
        methods = [m for m in ("transform", "predict", "predict_proba", "activations") if hasattr(model, m)]
        record = {
            "model": model,
            "X": X[:40].to_dict("list") if isinstance(X, pd.DataFrame) else X[:40].tolist(),
            "outputs": {method: getattr(model, method)(X[:40]).tolist() for method in methods},
        }
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(record, protocol=4))


if __name__ == "__main__":
    main()
