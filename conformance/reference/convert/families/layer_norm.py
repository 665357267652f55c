"""GPT-2 and BERT: layer norms, biases and learned positions."""

from collections.abc import Callable

from ....architectures import keys as k
from ..config import Config
from ..family import Absent, Family, Hparams, Request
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


def _classifies(config: Config) -> bool:
    return "BertForSequenceClassification" in str(config.get("architectures"))


def _classifier(config: Config) -> Hparams:
    """A reranker is a classifier with one class."""
    labels = config.section("id2label").values or {str(at): f"LABEL_{at}" for at in range(2)}
    if set(labels) != set(map(str, range(len(labels)))):
        config.reject("id2label", "a name for each class, numbered from 0")
    return {k.CLASSIFIER_LABELS: [str(labels[str(at)]) for at in range(len(labels))], k.POOLING_TYPE: k.RANK_POOLING}


def _of_classifier(name: str) -> Callable[[Request], Weights]:
    """Every BERT has a pooler, and only a classifier uses it."""

    def origin(request: Request) -> Weights:
        if not _classifies(request.config):
            raise Absent
        return request.take(name)

    return origin


def _bert(config: Config) -> Hparams:
    config.only("hidden_act", "gelu", "gelu_new", "gelu_pytorch_tanh")
    config.only("position_embedding_type", "absolute")
    config.only("is_decoder", False)
    return {
        k.BLOCK_COUNT: config.count("num_hidden_layers", 12),
        k.CONTEXT_LENGTH: config.count("max_position_embeddings", 512),
        k.EMBEDDING_LENGTH: config.count("hidden_size", 768),
        k.FEED_FORWARD_LENGTH: config.count("intermediate_size", 3072),
        k.HEAD_COUNT: config.count("num_attention_heads", 12),
        k.NORM_EPSILON: config.number("layer_norm_eps", 1e-12),
        k.CAUSAL: False,
        k.TOKEN_TYPE_COUNT: config.count("type_vocab_size", 2),
        **(_classifier(config) if _classifies(config) else {}),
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
    "bert": Family(
        "bert",
        _bert,
        {
            "token_embd": "embeddings.word_embeddings",
            "token_types": "embeddings.token_type_embeddings",
            "position_embd": "embeddings.position_embeddings",
            "token_embd_norm": "embeddings.LayerNorm",
            **{f"attn_{part[0]}": f"attention.self.{part}" for part in ("query", "key", "value")},
            "attn_output": "attention.output.dense",
            "attn_output_norm": "attention.output.LayerNorm",
            "ffn_up": "intermediate.dense",
            "ffn_down": "output.dense",
            "layer_output_norm": "output.LayerNorm",
            "cls": _of_classifier("pooler.dense"),
            "cls.output": _of_classifier("classifier"),
        },
        {"vocab_size": 30522},
        needs=lambda config, slot: (
            slot.name == "token_types.weight"
            or (slot.block is not None and ".bias" in slot.name)
            or (slot.name.startswith("cls.") and _classifies(config))
        ),
        # The heads that only pre-training uses.
        ignored=r"^(pooler|cls|lm_head)\.",
        root="",
        layers="encoder.layer",
    ),
}
