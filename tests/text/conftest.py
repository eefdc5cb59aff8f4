import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer


@pytest.fixture(scope="session")
def encoder():
    """MiniLM. Shared between tests: never change it."""
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


@pytest.fixture(scope="session")
def tiny():
    """Makes a small transformers model with random weights."""

    def make(model_class, **settings):
        sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = model_class.config_class(**sizes | {"bos_token_id": 0, "eos_token_id": 0} | settings)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return model_class(config).eval().requires_grad_(False)

    return make


@pytest.fixture
def gpt(tiny):
    return tiny(transformers.GPT2LMHeadModel, n_positions=8)
