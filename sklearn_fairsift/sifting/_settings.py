"""IterativeSifting's parameters as checked values, its recipes, and what a saved model keeps of them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from .._criteria import Criterion, get_criterion
from .._data import Codes, Encoding, Label, Sample, Table, TableEncoding, UserData, fit_encoding
from .._data._typing import RowIndex
from .._saving import Saved
from .._validation import check_number, check_option

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    import torch
    from skorch.callbacks import Callback

#: A user's network: a torch module, or a function of the input and output widths that returns one.
Network: TypeAlias = "torch.nn.Module | Callable[[int, int], torch.nn.Module] | None"
Callbacks: TypeAlias = "Sequence[Callback | tuple[str, Callback]] | None"

#: The most quantile bins in a number's piecewise-linear code. Few rows or many columns get fewer.
MAX_BINS = 32
#: Up to this many values are copied, so that neither duplicates nor rows of weight 0 shape the encoding.
MAX_COPIED_VALUES = 2**24
#: With a tenth of the rows held out, a table of 20,000 rows gives ``gap_`` to within a few points.
VALIDATION_FRACTION = 0.1
#: A network that can overfit leaves the last-layer correction only the validation rows to go by.
OVERFIT_VALIDATION_FRACTION = 0.2
#: More rows than this would slow the last-layer correction, and hardly sharpen the rates that it equalises.
MAX_CORRECTION_ROWS = 20_000
#: Smaller batches leave too few rows of each cell to estimate its rates from.
MIN_BATCH_SIZE = 512
#: A step on a narrow table is mostly overhead, so up to this many rows cost little and steady the result.
MAX_BATCH_SIZE = 2048
#: Between those two sizes, a batch of a table holds this many numbers, which fit in the processor's cache.
BATCH_VALUES = 2**18
#: A round has this many steps times a power of the rows: 18 steps for 10,000 rows, in batches of 512.
STEPS_SCALE = 0.018
#: More rows repay more steps, though less than in proportion.
STEPS_POWER = 0.75
#: A batch four times as large needs about 0.6 times the steps.
BATCH_POWER = 0.35
#: With fewer steps in a round, the fairness terms would not converge on a small table.
MIN_STEPS = 12
#: This bounds the time of a fit on millions of rows.
MAX_STEPS = 300
#: The built-in network for tables decays by this much in a round, so that it forgets its random start.
DECAY_PER_ROUND = 0.25
#: Any other network, which may be pretrained, decays by AdamW's usual amount in each pass over the rows.
DECAY_PER_PASS = 0.01
#: Under ``for_embedding`` every column has this standard deviation, and ``transform`` rounds to its
#: multiples, since a probe can read the groups from shifts that are too small for any loss to notice.
RESOLUTION = 3.0


@dataclass(frozen=True)
class Recipe:
    """What ``recipe`` fixes. ``lambda_sift`` multiplies the first four weights."""

    sift_weight: float  #: of the paper's sifting loss
    mmd_weight: float  #: of the term that gives the groups' embeddings one distribution
    gap_weight: float  #: of the term that equalises the groups' rates
    correction_weight: float  #: of the same term in the last-layer correction, after training
    probe_weight: float  #: of the auxiliary probe, which keeps the groups readable before the last layer
    reconstruction_weight: float  #: of the term that keeps the inputs in the embedding
    is_regularised: bool  #: batches favour small cells, the inputs are noisy, and the weights are averaged
    slows_first_layer: bool  #: once sifting starts, so that it cannot overfit a group's rows
    init_rounds: int  #: the length of the initialisation
    steps_per_round: int | None  #: of sifting; None lets them grow with the rows
    steps_per_refinement: int  #: sifting steps for each step of refinement
    patience: int | None  #: rounds without a new low in the nearest code's accuracy that end training


_DEFAULT = Recipe(
    sift_weight=0.2,
    mmd_weight=3.0,
    gap_weight=15.0,
    correction_weight=35.0,
    probe_weight=0.15,
    reconstruction_weight=0.0,
    is_regularised=True,
    slows_first_layer=True,
    init_rounds=10,
    steps_per_round=None,
    steps_per_refinement=5,
    patience=None,
)
RECIPES = {
    "default": _DEFAULT,
    # With eight live columns the MMD sees each one faintly, so it needs far more weight, and the first layer
    # must not be slowed in unlearning the groups.
    "embedding": replace(_DEFAULT, mmd_weight=50.0, reconstruction_weight=0.3, slows_first_layer=False),
    # Algorithm 1 alone. In longer rounds the encoder outruns the codebook, and the gap swings.
    "paper": Recipe(
        sift_weight=8.0,
        mmd_weight=0.0,
        gap_weight=0.0,
        correction_weight=0.0,
        probe_weight=0.0,
        reconstruction_weight=0.0,
        is_regularised=False,
        slows_first_layer=False,
        init_rounds=60,
        steps_per_round=5,
        steps_per_refinement=1,
        patience=50,
    ),
}
#: The parameters of ``from_paper``. The paper gives no sizes, weights or schedule, so those are ours.
PAPER_PARAMS: dict[str, UserData] = {
    "recipe": "paper",
    "constraint": "demographic_parity",
    "filter_input": False,
    "n_components": "auto",
    "lambda_align": 1.0,
    "lambda_margin": 1.0,
    "bottleneck": 0.0,
    "max_iter": 300,
}
#: Those of ``for_embedding``. Without the alignment loss, the encoder does not start by learning the groups.
EMBEDDING_PARAMS: dict[str, UserData] = {"recipe": "embedding", "bottleneck": 0.0, "lambda_align": 0.0}


@dataclass(frozen=True)
class Settings:
    """The parameters that training reads, under their own names. The methods resolve those left at "auto"."""

    criterion: Criterion
    recipe: Recipe
    pos_label: Label
    lambda_sift: float
    lambda_align: float
    lambda_margin: float
    margin: float
    bottleneck: float
    filter_input: bool
    train_head: bool
    n_components: int | str
    encoder: Network
    head: Network
    projection_network: Network
    hidden_layer_sizes: "Sequence[int]"
    categorical_features: UserData
    alpha: float | str
    batch_size: int | str
    learning_rate: float
    validation_fraction: float | str | None
    max_iter: int
    callbacks: Callbacks
    device: "str | torch.device"
    verbose: int

    @classmethod
    def from_params(cls, params: Mapping[str, UserData]) -> Self:
        """From the estimator's parameters. A bad value is refused by name."""
        check_option("recipe", params["recipe"], list(RECIPES))
        values = {**params, "criterion": get_criterion(params["constraint"])}
        values["recipe"] = RECIPES[params["recipe"]]
        return cls(**{field.name: values[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        for name in ("lambda_sift", "lambda_align", "lambda_margin", "bottleneck"):
            check_number(name, getattr(self, name))
        for name in ("margin", "learning_rate"):
            check_number(name, getattr(self, name), strict=True)
        for name in ("filter_input", "train_head"):
            check_option(name, getattr(self, name), (True, False))
        for size in np.atleast_1d(self.hidden_layer_sizes).tolist():
            check_number("Each of hidden_layer_sizes", size, low=1, integer=True)
        check_number("n_components", self.n_components, low=1, integer=True, also=["auto"])
        check_number("max_iter", self.max_iter, integer=True)
        check_number("alpha", self.alpha, also=["auto"])
        check_number("batch_size", self.batch_size, low=1, integer=True, also=["auto"])
        check_number("validation_fraction", self.validation_fraction, high=1, also=[None, "auto"])

    def choose_width(self, n_classes: int) -> int:
        """The embedding's. "auto" is the least in which every class can border on every other."""
        return n_classes - 1 if isinstance(self.n_components, str) else int(self.n_components)

    def choose_validation_fraction(self, encoding: Encoding, n_rows: int) -> float:
        if not isinstance(self.validation_fraction, str):
            return self.validation_fraction or 0.0
        can_overfit = self.encoder is not None or encoding.width > n_rows
        fraction = OVERFIT_VALIDATION_FRACTION if can_overfit else VALIDATION_FRACTION
        return min(fraction, MAX_CORRECTION_ROWS / n_rows)

    def choose_batch_size(self, encoding: Encoding) -> int:
        if not isinstance(self.batch_size, str):
            return self.batch_size
        if not (self._regularises_built_in_encoder and isinstance(encoding, TableEncoding)):
            return MIN_BATCH_SIZE
        sources, _ = encoding.bins
        values_per_row = len(sources) + len(encoding.categorical)
        return int(np.clip(BATCH_VALUES / values_per_row, MIN_BATCH_SIZE, MAX_BATCH_SIZE))

    def choose_steps_per_round(self, n_rows: float, batch_size: int) -> int:
        """``n_rows`` is the effective number of training rows."""
        steps = STEPS_SCALE * n_rows**STEPS_POWER * min(1, MIN_BATCH_SIZE / batch_size) ** BATCH_POWER
        return self.recipe.steps_per_round or int(np.clip(steps, MIN_STEPS, MAX_STEPS))

    def choose_decay(self, encoding: Encoding, passes_per_step: float, steps_per_round: int) -> float:
        """How far the logarithm of a weight falls in one step."""
        if not isinstance(self.alpha, str):
            return self.alpha * passes_per_step
        if self._regularises_built_in_encoder and isinstance(encoding, TableEncoding):
            return DECAY_PER_ROUND / steps_per_round
        return DECAY_PER_PASS * passes_per_step

    @property
    def _regularises_built_in_encoder(self) -> bool:
        return self.encoder is None and self.recipe.is_regularised


@dataclass(frozen=True)
class Design(Saved, kind="sifting_design"):
    """How rows are read, and the shapes and the seed from which the networks can be built again."""

    encoding: Encoding
    hidden_layer_sizes: list[int]
    n_components: int
    n_classes: int
    needs_sensitive: bool
    seed: int

    @classmethod
    def fit(cls, settings: Settings, sample: Sample, used: Codes, sensitive: Codes, seed: int) -> Self:
        """The design that the settings ask for, on the ``used`` columns of the sample."""
        table = sample.X
        declared = _declared_categories(table, settings.categorical_features)
        originals: RowIndex = sample.originals
        n_values = table.native.size if table.is_sparse else np.prod(table.shape)
        if len(sample.originals) < len(table) and len(table.shape) == 2 and n_values <= MAX_COPIED_VALUES:
            table = Table(table.take(originals))
            originals = slice(None)
        is_raw = settings.encoder is not None
        return cls(
            encoding=fit_encoding(table, used, declared, sensitive, MAX_BINS, is_raw, originals),
            hidden_layer_sizes=[int(size) for size in np.atleast_1d(settings.hidden_layer_sizes)],
            n_components=settings.choose_width(len(sample.classes)),
            n_classes=len(sample.classes),
            needs_sensitive=not settings.filter_input,
            seed=seed,
        )


def _declared_categories(table: Table, categorical_features: UserData) -> Codes:
    """The positions that ``categorical_features`` names."""
    wanted = categorical_features
    if isinstance(wanted, str) and wanted == "from_dtype":
        wanted = None
    elif np.asarray(wanted).dtype == bool:
        if np.shape(wanted) != table.shape[1:]:
            raise ValueError("categorical_features, as a mask, needs one entry for each column of X.")
        wanted = np.flatnonzero(wanted)
    return table.positions(wanted, "categorical_features")
