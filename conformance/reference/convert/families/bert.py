"""BERT and its relatives: RoBERTa, DistilBERT, Nomic's and ModernBERT, with the heads that classify a text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....architectures import Slot
from ....architectures import keys as k
from ....architectures.families.modern_bert import HIDDEN_ACTIVATION
from ..config import Config
from ..family import Absent, Family, Hparams, Origin, Request, aliases
from ..rope import rope_hparams, rope_of
from ..weights import Weights
from .shared import sizes

_GELU = ("gelu", "gelu_new", "gelu_pytorch_tanh")
# GELU(x * s) / s is within 0.17 / s of ReLU(x). A power of 2 rounds nothing, and this one leaves F16 room to spare.
_STEEPNESS = 64


def _classifies(config: Config) -> bool:
    return "ForSequenceClassification" in str(config.get("architectures"))


def _classifier(config: Config) -> Hparams:
    """A reranker is a classifier with one class."""
    if not _classifies(config):
        return {}
    labels = config.section("id2label").values or {
        str(at): f"LABEL_{at}" for at in range(config.count("num_labels", 2))
    }
    if set(labels) != set(map(str, range(len(labels)))):
        config.reject("id2label", "a name for each class, numbered from 0")
    return {k.CLASSIFIER_LABELS: [str(labels[str(at)]) for at in range(len(labels))], k.POOLING_TYPE: k.RANK_POOLING}


def _of_classifier(name: str, weight_scale: float = 1, bias_scale: float = 1) -> Callable[[Request], Weights]:
    """Every BERT has a pooler, and only a classifier uses it."""

    def origin(request: Request) -> Weights:
        if not _classifies(request.config):
            raise Absent
        stored, scale = request.take(name), np.float32(bias_scale if request.suffix == ".bias" else weight_scale)
        return stored if scale == 1 else stored.mapped(lambda rows: rows * scale)

    return origin


def _encoder(config: Config) -> Hparams:
    config.only("is_decoder", False)
    return {
        k.BLOCK_COUNT: config.count("num_hidden_layers"),
        k.CONTEXT_LENGTH: config.count("max_position_embeddings"),
        k.EMBEDDING_LENGTH: config.count("hidden_size"),
        k.FEED_FORWARD_LENGTH: config.count("intermediate_size"),
        k.HEAD_COUNT: config.count("num_attention_heads"),
        k.NORM_EPSILON: config.number("layer_norm_eps", 1e-12),
        k.CAUSAL: False,
        k.TOKEN_TYPE_COUNT: config.count("type_vocab_size", 2),
    }


def _bert(config: Config) -> Hparams:
    config.only("hidden_act", *_GELU)
    config.only("position_embedding_type", "absolute")
    return _encoder(config) | _classifier(config)


def _first_position(config: Config) -> int:
    """RoBERTa counts positions from after the id of its padding token."""
    return config.count("pad_token_id", 1, least=0) + 1


def _roberta(config: Config) -> Hparams:
    context = config.count("max_position_embeddings", least=_first_position(config) + 1) - _first_position(config)
    return _bert(config) | {k.CONTEXT_LENGTH: context}


def _roberta_positions(request: Request) -> Weights:
    (count, width), first = request.shape, _first_position(request.config)
    return request.take("embeddings.position_embeddings", first + count, width).part(first, count)


def _distilbert(config: Config) -> Hparams:
    config.only("activation", *_GELU)
    # It has no token types, and llama.cpp refuses a count of 0.
    found: Hparams = {**_encoder(config), **_classifier(config), k.NORM_EPSILON: 1e-12, k.TOKEN_TYPE_COUNT: 1}
    if not _classifies(config):
        return found
    config.notes.append("llama.cpp has no ReLU for a classifier, so its weights are rescaled for GELU to act as one")
    return found | {k.CLASSIFIER_ACTIVATION: "gelu"}


def _distilbert_names(stated: Config) -> dict[str, Any]:
    """Its own names win, since it never reads `intermediate_size`."""
    own = {"dim": "hidden_size", "n_layers": "num_hidden_layers", "n_heads": "num_attention_heads"}
    return {**aliases(**own)(stated), "intermediate_size": stated.get("hidden_dim", 3072)}


def _nomic(config: Config) -> Hparams:
    config.only("hidden_act", "silu", "swish")
    config.only("head_dim", config.count("hidden_size") // config.count("num_attention_heads"))
    # Nomic's own code has these settings, and transformers' has none of them.
    config.only("activation_function", "swiglu")
    config.only("rotary_emb_fraction", 1)
    for name in ("causal", "prenorm", "rotary_emb_interleaved", "rotary_emb_scale_base", "moe_every_n_layers"):
        config.only(name, 0)
    return _encoder(config) | rope_hparams(config)


def _modern(config: Config) -> Hparams:
    config.only("hidden_activation", *_GELU, "silu", "swish", "relu")
    period, blocks = config.count("global_attn_every_n_layers", 3), range(config.count("num_hidden_layers"))
    usual = [at % period != 0 for at in blocks]
    sliding = config.layers_of("sliding_attention", period) if config.get("layer_types") else usual
    local = rope_of(config, "sliding_attention")
    for rope in (rope_of(config), local):
        rope.only("rope_type", "default")
    return {
        **_encoder(config),
        **rope_hparams(config),
        **_modern_classifier(config),
        k.TOKEN_TYPE_COUNT: None,
        k.NORM_EPSILON: config.number("norm_eps", 1e-5),
        k.SLIDING_WINDOW: config.count("local_attention", 128),
        k.SLIDING_WINDOW_PATTERN: period if sliding == usual else sliding,
        k.ROPE_FREQ_BASE_SWA: local.positive("rope_theta", 10000.0),
        HIDDEN_ACTIVATION: config.get("hidden_activation", "gelu"),
    }


def _modern_classifier(config: Config) -> Hparams:
    if not _classifies(config):
        return {}
    config.only("classifier_activation", "gelu", "silu", "tanh")
    config.only("classifier_pooling", "cls", "mean")
    return _classifier(config) | {
        k.CLASSIFIER_ACTIVATION: config.get("classifier_activation", "gelu"),
        k.CLASSIFIER_POOLING_TYPE: k.MEAN_POOLING if config.get("classifier_pooling") == "mean" else k.CLS_POOLING,
    }


def _is_of_head(config: Config, slot: Slot) -> bool:
    return slot.name.startswith("cls.") and _classifies(config)


def _has_biases(config: Config, slot: Slot) -> bool:
    return (slot.block is not None and ".bias" in slot.name) or _is_of_head(config, slot)


_DEFAULTS = sizes(vocab=30522, width=768, ffn=3072, blocks=12, heads=12, max_position_embeddings=512)
_EMBEDDINGS: dict[str, Origin] = {
    "token_embd": "embeddings.word_embeddings",
    "token_types": "embeddings.token_type_embeddings",
    "position_embd": "embeddings.position_embeddings",
    "token_embd_norm": "embeddings.LayerNorm",
}
_BERT = Family(
    "bert",
    _bert,
    {
        **_EMBEDDINGS,
        **{f"attn_{part[0]}": f"attention.self.{part}" for part in ("query", "key", "value")},
        "attn_output": "attention.output.dense",
        "attn_output_norm": "attention.output.LayerNorm",
        "ffn_up": "intermediate.dense",
        "ffn_down": "output.dense",
        "layer_output_norm": "output.LayerNorm",
        "cls": _of_classifier("pooler.dense"),
        "cls.output": _of_classifier("classifier"),
    },
    _DEFAULTS,
    needs=lambda config, slot: slot.name == "token_types.weight" or _has_biases(config, slot),
    # The heads that only pre-training uses.
    ignored=r"^(pooler|cls|lm_head|vocab_\w+|decoder)\.",
    root="",
    layers="encoder.layer",
)
_ROBERTA = replace(
    _BERT,
    hparams=_roberta,
    tensors={
        **_BERT.tensors,
        "position_embd": _roberta_positions,
        "cls": _of_classifier("classifier.dense"),
        "cls.output": _of_classifier("classifier.out_proj"),
    },
)

TYPES = {
    "bert": _BERT,
    "roberta": replace(_ROBERTA, defaults=_DEFAULTS | {"vocab_size": 50265}),
    **dict.fromkeys(("xlm-roberta", "camembert"), _ROBERTA),
    "distilbert": replace(
        _BERT,
        hparams=_distilbert,
        tensors={
            **_EMBEDDINGS,
            **{f"attn_{part}": f"attention.{part}_lin" for part in "qkv"},
            "attn_output": "attention.out_lin",
            "attn_output_norm": "sa_layer_norm",
            "ffn_up": "ffn.lin1",
            "ffn_down": "ffn.lin2",
            "layer_output_norm": "output_layer_norm",
            "cls": _of_classifier("pre_classifier", _STEEPNESS, _STEEPNESS),
            "cls.output": _of_classifier("classifier", 1 / _STEEPNESS),
        },
        defaults=_DEFAULTS | {"num_hidden_layers": 6},
        needs=_has_biases,
        # The checkpoint's `transformer.layer` loses its first word, as a root.
        layers="layer",
        respelled=_distilbert_names,
    ),
    "nomic_bert": replace(
        _BERT,
        architecture="nomic-bert",
        hparams=_nomic,
        tensors={
            **_EMBEDDINGS,
            "token_embd_norm": "emb_ln",
            "attn_qkv": "attn.Wqkv",
            "attn_output": "attn.out_proj",
            "attn_output_norm": "norm1",
            # llama.cpp loads biases for these, and then leaves them out of its graph.
            **{f"ffn_{part}.weight": f"mlp.fc{at}.weight" for part, at in (("up", 11), ("gate", 12), ("down", 2))},
            "layer_output_norm": "norm2",
        },
        defaults=_DEFAULTS | {"vocab_size": 30528, "max_position_embeddings": 2048, "rope_theta": 1000.0},
        needs=lambda config, slot: slot.name == "token_types.weight",
        layouts=lambda config: ("fused-qkv",),
        layers="encoder.layers",
        respelled=aliases(
            n_embd="hidden_size",
            n_inner="intermediate_size",
            n_layer="num_hidden_layers",
            n_head="num_attention_heads",
            layer_norm_epsilon="layer_norm_eps",
            rotary_emb_base="rope_theta",
            max_trained_positions="max_position_embeddings",
        ),
    ),
    "modernbert": Family(
        "modern-bert",
        _modern,
        {
            "token_embd": "embeddings.tok_embeddings",
            "token_embd_norm": "embeddings.norm",
            "output_norm": "final_norm",
            "attn_norm": "attn_norm",
            "attn_qkv": "attn.Wqkv",
            "attn_output": "attn.Wo",
            "ffn_norm": "mlp_norm",
            "ffn_up": "mlp.Wi",
            "ffn_down": "mlp.Wo",
            # A masked-word model has these two as well, and llama.cpp's converter keeps them.
            "cls": "head.dense",
            "cls.norm": "head.norm",
            "cls.output": _of_classifier("classifier"),
        },
        sizes(vocab=50368, width=768, ffn=1152, blocks=22, heads=12, max_position_embeddings=8192, rope_theta=160000.0),
        needs=_is_of_head,
        ignored=_BERT.ignored,
        respelled=aliases(global_rope_theta="rope_theta", local_rope_theta="rope_local_base_freq"),
    ),
}
