"""IterativeSifting's parameters as checked values, and the three recipes that fix everything else."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import Criterion, get_criterion
from .._data import Table
from .._validation import check_number, check_option


@dataclass(frozen=True)
class Recipe:
    """What a fit does besides following the parameters. ``lambda_sift`` multiplies the first four."""

    sift: float  #: weight of the paper's sifting loss
    kernel: float  #: weight of the term that gives the groups' embeddings one distribution
    gap: float  #: weight of the term that equalises the groups' rates
    steering: float  #: weight of the same in the move of the last layer, after training
    reader: float  #: weight of the term that keeps the groups readable before the last layer
    reconstruction: float  #: weight of the term that keeps the inputs in the embedding
    #: Batches favour small cells, inputs are noisy, weights are averaged, and an overfitted round is dropped.
    is_guarded: bool
    #: The first layer slows down once sifting starts, so that it cannot learn a group's rows by heart.
    slows_first_layer: bool
    #: The length of the initialisation, in rounds.
    init_rounds: int
    #: Sifting steps in a round. None lets them grow with the rows.
    steps_per_round: int | None
    #: Sifting steps for each step of refinement.
    steps_per_refinement: int
    #: Training stops when the nearest code's accuracy has not fallen for this many rounds.
    patience: int | None


_DEFAULT = Recipe(
    sift=0.2,
    kernel=3.0,
    gap=15.0,
    steering=35.0,
    reader=0.15,
    reconstruction=0.0,
    is_guarded=True,
    slows_first_layer=True,
    init_rounds=10,
    steps_per_round=None,
    steps_per_refinement=5,
    patience=None,
)
RECIPES = {
    "default": _DEFAULT,
    # With eight live columns the kernel term sees each one faintly, so it needs far more weight, and the
    # first layer must not be slowed in unlearning the groups.
    "embedding": replace(_DEFAULT, kernel=50.0, reconstruction=0.3, slows_first_layer=False),
    # Algorithm 1 alone. In longer rounds the encoder outruns the codebook, and the gap swings.
    "paper": Recipe(
        sift=7.0,
        kernel=0.0,
        gap=0.0,
        steering=0.0,
        reader=0.0,
        reconstruction=0.0,
        is_guarded=False,
        slows_first_layer=False,
        init_rounds=60,
        steps_per_round=5,
        steps_per_refinement=1,
        patience=80,
    ),
}
#: The parameters of ``from_paper``. The paper gives no sizes, weights or schedule, so those are ours.
PAPER: dict[str, Any] = {
    "recipe": "paper",
    "constraint": "demographic_parity",
    "filter_input": False,
    "n_components": 1,
    "lambda_align": 1.0,
    "lambda_margin": 1.0,
    "bottleneck": 0.0,
    "max_iter": 80,
}
#: Those of ``for_embedding``. The first layer must not learn the groups at the start.
REUSABLE: dict[str, Any] = {"recipe": "embedding", "bottleneck": 0.0, "lambda_align": 0.0}


@dataclass(frozen=True)
class Settings:
    """The parameters that training reads, under their own names."""

    criterion: Criterion
    recipe: Recipe
    pos_label: Any
    lambda_sift: float
    lambda_align: float
    lambda_margin: float
    margin: float
    bottleneck: float
    filter_input: bool
    train_head: bool
    n_components: int
    encoder: Any
    head: Any
    projection_network: Any
    hidden_layer_sizes: Any
    categorical_features: Any
    alpha: float | str
    batch_size: int | str
    learning_rate: float
    validation_fraction: float | str | None
    max_iter: int
    callbacks: Any
    device: Any
    verbose: int

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Settings":
        """From the estimator's parameters. A bad value is refused by name."""
        check_option("recipe", params["recipe"], list(RECIPES))
        named = {"criterion": get_criterion(params["constraint"]), "recipe": RECIPES[params["recipe"]]}
        return cls(**{field.name: {**params, **named}[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        for name in ("lambda_sift", "lambda_align", "lambda_margin", "bottleneck"):
            check_number(name, getattr(self, name))
        for name in ("margin", "learning_rate"):
            check_number(name, getattr(self, name), strict=True)
        for name in ("filter_input", "train_head"):
            check_option(name, getattr(self, name), (True, False))
        for size in np.atleast_1d(self.hidden_layer_sizes).tolist():
            check_number("Each of hidden_layer_sizes", size, low=1, integer=True)
        check_number("n_components", self.n_components, low=1, integer=True)
        check_number("max_iter", self.max_iter, integer=True)
        check_number("alpha", self.alpha, also=["auto"])
        check_number("batch_size", self.batch_size, low=1, integer=True, also=["auto"])
        check_number("validation_fraction", self.validation_fraction, high=1, also=[None, "auto"])


def declared_categories(X: Table, categorical_features: Any) -> NDArray[np.intp]:
    """The positions that ``categorical_features`` names."""
    wanted = categorical_features
    if isinstance(wanted, str) and wanted == "from_dtype":
        wanted = None
    elif np.asarray(wanted).dtype == bool:
        if np.shape(wanted) != X.shape[1:]:
            raise ValueError("categorical_features, as a mask, needs one entry for each column of X.")
        wanted = np.flatnonzero(wanted)
    return X.positions(wanted, "categorical_features")
