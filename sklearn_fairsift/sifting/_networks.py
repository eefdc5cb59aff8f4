"""The paper's four parts: the encoder F, the head H, the projection G and the codebook C."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from .._data import Codes, RawEncoding, Rows, SparseEncoding, TableEncoding, UserData, row_slices
from .._data._typing import AnyArray
from .._nn import (
    Batch,
    Device,
    DeviceRows,
    as_tensors,
    copy_module,
    isolated_rng,
    linear,
    load_weights,
    make_generator,
    mlp,
    resolve_device,
    standard_torch,
    uniform,
)
from ._first_layer import SparseLayer, SpreadTable, TableLayer
from ._settings import Design, Network

#: The codes, and the hidden layers of H and G, are small because they read an embedding of a few columns.
CODE_WIDTH = 8
HEAD_WIDTH = 2 * CODE_WIDTH
PROJECTION_WIDTH = 4 * CODE_WIDTH
#: The last-layer correction solves a linear system in the layer's inputs, so it takes no wider layer.
MAX_LAST_LAYER_INPUTS = 2048
#: In sizing a block of rows, a network's inner layers are taken to be at least this wide.
MIN_WORK_PER_ROW = 512
#: They are also taken to hold this many values for each input.
WORK_PER_INPUT = 4
#: A token of a dict takes far more, since it is looked up as a vector.
WORK_PER_TOKEN = 128


class Predictor(nn.Module):
    """F and H: the part that is kept.

    An encoder that does not end in a linear layer which can be corrected is followed by one, ``mixer``.
    """

    def __init__(self, design: Design, encoder: Network, head: Network, generator: torch.Generator) -> None:
        super().__init__()
        encoding = design.encoding
        self.width = design.n_components
        self.mixer: nn.Module = nn.Identity()
        self.spread: nn.Module = nn.Identity()
        self.takes_keywords = False
        if encoder is None:
            self.encoder = _built_in_encoder(design, generator)
        else:
            self.encoder = _user_module("encoder", encoder, encoding.width, self.width)
            if isinstance(encoding, TableEncoding):
                self.spread = SpreadTable(encoding)
            elif isinstance(encoding, RawEncoding) and encoding.keys:
                self.takes_keywords = _takes_keywords(self.encoder, encoding.keys)
        if head is None:
            widths = [self.width, max(HEAD_WIDTH, design.n_classes), design.n_classes]
            self.head: nn.Module = mlp(widths, generator)
        else:
            self.head = _user_module("head", head, self.width, design.n_classes).float()

    @classmethod
    def from_weights(
        cls, design: Design, weights: Mapping[str, AnyArray], encoder: Network, head: Network
    ) -> Self:
        """The trained networks, in eval mode on the CPU."""
        with standard_torch(), isolated_rng(design.seed):
            predictor = cls(design, encoder, head, make_generator(0)).cpu()
            if "mixer.weight" in weights:
                predictor.add_mixer("cpu")
            load_weights(predictor, weights)
        return predictor.eval()

    def add_mixer(self, device: Device) -> None:
        """It starts as the identity."""
        mixer = linear(self.width, self.width, make_generator(0)).to(device)
        nn.init.eye_(mixer.weight)
        nn.init.zeros_(mixer.bias)
        self.mixer = mixer

    @property
    def input_dtype(self) -> type[np.floating]:
        """The precision that the encoder works in."""
        is_double = any(parameter.dtype == torch.float64 for parameter in self.encoder.parameters())
        return np.float64 if is_double else np.float32

    def embed(self, rows: Batch) -> Tensor:
        """F: the embedding z, before any noise or pruning."""
        output = self.encoder(**rows) if self.takes_keywords else self.encoder(self.spread(rows))
        if not isinstance(output, Tensor):
            raise TypeError(
                f"encoder must return a tensor with a row for each row of X; got a {type(output).__name__}. "
                "Wrap it in a module that pools its output and ends in a linear layer."
            )
        if output.shape[1:] != (self.width,):
            raise ValueError(
                f"encoder gives rows of shape {tuple(output.shape[1:])}, and n_components is {self.width}. "
                "It must give one flat row of n_components values for each row of X."
            )
        embedding: Tensor = self.mixer(output.float())
        return embedding

    def logits(self, embedding: Tensor) -> Tensor:
        """H: a column for each class, also from a binary head that has a single output."""
        logits: Tensor = self.head(embedding).reshape(embedding.shape[0], -1)
        return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


class Codebook(nn.Module):
    """G and C. With several strata, each has its own codes and its own linear read-out of G."""

    def __init__(
        self, projection: Network, z: Tensor, n_strata: int, n_groups: int, generator: torch.Generator
    ) -> None:
        """``z`` is the embedding of a few rows, on which the projection is tried."""
        super().__init__()
        if projection is None:
            self.projection: nn.Module = mlp([z.shape[1], PROJECTION_WIDTH, CODE_WIDTH], generator)
        else:
            self.projection = _user_module("projection_network", projection, z.shape[1], CODE_WIDTH).float()
        width = _try_module("projection_network", self.projection.to(z.device).eval(), z).shape[1]
        self.readout = None
        if n_strata > 1:
            self.readout = linear(width, n_strata * CODE_WIDTH, generator)
            width = CODE_WIDTH
        self.codes = uniform((n_strata, n_groups, width), 0.5, generator)

    def project(self, z: Tensor, strata: Tensor) -> Tensor:
        """G(z): each row's place among the codes of its stratum."""
        projected: Tensor = self.projection(z)
        if self.readout is None:
            return projected
        in_every_stratum = self.readout(projected).view(len(strata), -1, CODE_WIDTH)
        own_stratum = strata[:, None, None].expand(-1, 1, CODE_WIDTH)
        return in_every_stratum.gather(1, own_stratum).squeeze(1)

    def distances(self, z: Tensor, strata: Tensor) -> Tensor:
        """|G(z) - c_s|, from each row to every code of its stratum: (rows, groups)."""
        offsets = self.project(z, strata)[:, None] - self.codes.index_select(0, strata)
        return torch.linalg.vector_norm(offsets, dim=2)


def check_predictor(predictor: Predictor, x: Batch, n_classes: int) -> Tensor:
    """The embedding of a few rows, having checked that a user's modules fit together."""
    predictor.eval()
    z = _try_module("encoder", predictor.embed, x)
    if _try_module("head", predictor.logits, z).shape[1] != n_classes:
        raise ValueError(f"head must give one logit for each of the {n_classes} classes of y.")
    return z


@torch.no_grad()
def find_last_layer(predictor: Predictor, x: Batch) -> str | None:
    """The name of the trainable linear layer whose output is the embedding, if there is one."""
    layers = {
        name: layer
        for name, layer in predictor.named_modules()
        if type(layer) is nn.Linear
        and isinstance(layer.weight, nn.Parameter)
        and layer.weight.requires_grad
        and layer.bias is not None
        and layer.in_features <= MAX_LAST_LAYER_INPUTS
    }
    with ExitStack() as stack:
        calls = {name: stack.enter_context(_recording(layer)) for name, layer in layers.items()}
        z = predictor.embed(x)
    for name, layer in layers.items():
        if len(calls[name]) == 1 and layer(calls[name][0]).float().equal(z):
            return name
    return None


@torch.no_grad()
def embed_rows(predictor: Predictor, X: DeviceRows, positions: Codes) -> AnyArray:
    """The embedding of the rows at some positions, a block at a time."""
    chosen = torch.as_tensor(positions, device=X.device)
    blocks = [predictor.embed(X[chosen[block]]) for block in _blocks_of(X.source, len(chosen))]
    return torch.cat(blocks).cpu().numpy()


def embed_with_features(
    predictor: Predictor, X: DeviceRows, positions: Codes, layer: str | None
) -> tuple[AnyArray, AnyArray]:
    """The embedding of those rows, and the inputs of ``layer``. With no layer, the embedding stands in."""
    if layer is None:
        embedding = embed_rows(predictor, X, positions)
        return embedding, embedding
    with _recording(predictor.get_submodule(layer)) as calls:
        embedding = embed_rows(predictor, X, positions)
    return embedding, torch.cat(calls).cpu().numpy()


@torch.no_grad()
def head_logits(predictor: Predictor, embedding: AnyArray, device: torch.device) -> AnyArray:
    """The head's output, from and to NumPy."""
    return predictor.logits(as_tensors(embedding, device, np.float32)).cpu().numpy()


class CustomNetwork:
    """A fitted model with a user's encoder or head. It is built once, since building draws random numbers."""

    def __init__(
        self, design: Design, weights: Mapping[str, AnyArray], encoder: Network, head: Network, device: Device
    ) -> None:
        self.device = resolve_device(device if torch.cuda.is_available() else "cpu")
        self.seed = design.seed
        self.is_random: bool | None = None
        self.predictor = Predictor.from_weights(design, weights, encoder, head).to(self.device)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and a user's module may have no deep copy

    @contextmanager
    def running(self, rows: Rows) -> Iterator[Iterator[slice]]:
        """The blocks in which to work on these rows. A module that samples in eval mode must repeat too."""
        with standard_torch(), torch.no_grad():
            if self.is_random is None:
                first = self.logits(self.embed(rows[:1]))
                second = self.logits(self.embed(rows[:1]))
                self.is_random = not np.array_equal(first, second, equal_nan=True)
            with isolated_rng(self.seed, self.device) if self.is_random else nullcontext():
                yield _blocks_of(rows, len(rows))

    def embed(self, block: UserData) -> AnyArray:
        return self.predictor.embed(as_tensors(block, self.device, self.predictor.input_dtype)).cpu().numpy()

    def logits(self, embedding: AnyArray) -> AnyArray:
        return head_logits(self.predictor, embedding, self.device)


def _built_in_encoder(design: Design, generator: torch.Generator) -> nn.Module:
    widths = [*design.hidden_layer_sizes, design.n_components]
    layers: list[nn.Module]
    if isinstance(design.encoding, TableEncoding):
        layers = [TableLayer(design.encoding, widths[0], generator)]
    else:
        assert isinstance(design.encoding, SparseEncoding)
        layers = [SparseLayer(design.encoding, widths[0], generator)]
    if design.hidden_layer_sizes:
        layers += [nn.ReLU(), *mlp(widths, generator)]
    return nn.Sequential(*layers).float()


def _user_module(name: str, given: Network, n_in: int, n_out: int) -> nn.Module:
    """A private copy of a module, or of what a factory makes for these widths."""
    module = given if isinstance(given, nn.Module) or not callable(given) else given(n_in, n_out)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"{name} must be a torch module, or a function of the input and output widths that returns one; "
            f"got {module!r}."
        )
    return copy_module(module)


def _takes_keywords(module: nn.Module, keys: list[str]) -> bool:
    """Whether ``forward`` names the keys of a dict of inputs. If not, it gets the dict itself."""
    try:
        inspect.signature(module.forward).bind(**dict.fromkeys(keys))
    except TypeError:
        return False
    return True


@torch.no_grad()
def _try_module(name: str, forward: Callable[[Batch], Tensor], inputs: Batch) -> Tensor:
    """``forward(inputs)``, or an error that names the parameter whose module failed."""
    try:
        return forward(inputs)
    except RuntimeError as error:
        if isinstance(inputs, dict):
            given = f"a dict of {list(inputs)}"
        else:
            given = f"{inputs.dtype} rows of shape {tuple(inputs.shape[1:])}"
        raise ValueError(
            f"{name} failed on {given}: {error}. A function of the input and output widths that returns a "
            "module always gets the right widths."
        ) from error


@contextmanager
def _recording(layer: nn.Module) -> Iterator[list[Tensor]]:
    """A list that receives the layer's input at each call."""
    calls: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: calls.extend(inputs[:1])):
        yield calls


def _blocks_of(rows: Rows, n_rows: int) -> Iterator[slice]:
    """Slices of that many of the rows, each few enough to go through a torch network at once."""
    work = WORK_PER_TOKEN if isinstance(rows[:1], dict) else WORK_PER_INPUT
    return row_slices(n_rows, max(work * rows.row_size, MIN_WORK_PER_ROW))
