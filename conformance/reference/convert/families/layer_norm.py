"""GPT-2: layer norms, biases and learned positions."""

from collections.abc import Callable

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Request
from ..weights import Weights


def _conv1d(name: str) -> Callable[[Request], Weights]:
    """GPT-2 stores a linear layer with its inputs first."""

    def origin(request: Request) -> Weights:
        stored = request.take(name, *request.shape[::-1])
        return stored.transposed() if len(stored.shape) > 1 else stored

    return origin


def _gpt2(config: Config) -> Hparams:
    config.only("activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu")
    config.only("scale_attn_weights", True)
    config.only("scale_attn_by_inverse_layer_idx", False)
    width = config.count("n_embd", 768)
    return {
        k.BLOCK_COUNT: config.count("n_layer", 12),
        k.CONTEXT_LENGTH: config.count("n_positions", 1024),
        k.EMBEDDING_LENGTH: width,
        k.FEED_FORWARD_LENGTH: config.count("n_inner", 4 * width),
        k.HEAD_COUNT: config.count("n_head", 12),
        k.NORM_EPSILON: config.number("layer_norm_epsilon", 1e-5),
    }


TYPES = {
    "gpt2": Family(
        "gpt2",
        _gpt2,
        {
            "token_embd": "wte",
            "position_embd": "wpe",
            "output_norm": "ln_f",
            "output": "lm_head",
            "attn_norm": "ln_1",
            "attn_qkv": _conv1d("attn.c_attn"),
            "attn_output": _conv1d("attn.c_proj"),
            "ffn_norm": "ln_2",
            "ffn_up": _conv1d("mlp.c_fc"),
            "ffn_down": _conv1d("mlp.c_proj"),
        },
        {"tie_word_embeddings": True, "vocab_size": 50257},
        ignored=r"\.attn\.(masked_)?bias$",
        root="transformer.",
        layers="h",
    ),
}
