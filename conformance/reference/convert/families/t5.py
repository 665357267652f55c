"""T5, mT5 and UMT5, whole or as an encoder alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....architectures import Slot
from ....architectures import keys as k
from ....architectures.families.t5 import BUCKETS, DECODER_BLOCK_COUNT, DECODER_START
from ..config import Config
from ..family import Family, Hparams, Origin, Request
from ..store import are_equal
from ..weights import Weights

_SELF, _CROSS = ("attn", "SelfAttention"), ("cross_attn", "EncDecAttention")


def _is_gated(config: Config) -> bool:
    return bool(config.get("feed_forward_proj") != "relu")


def _encoder(config: Config) -> Hparams:
    config.only("feed_forward_proj", "relu", "gated-gelu", "gated-gelu_new")
    config.only("dense_act_fn", *(("gelu_new", "gelu", "gelu_pytorch_tanh") if _is_gated(config) else ("relu",)))
    config.only("relative_attention_max_distance", 128)
    return {
        k.BLOCK_COUNT: config.count("num_layers"),
        # Relative positions have no limit. This is the length that the models were trained at.
        k.CONTEXT_LENGTH: config.count("n_positions", 512),
        k.EMBEDDING_LENGTH: config.count("d_model", 512),
        k.FEED_FORWARD_LENGTH: config.count("d_ff"),
        k.HEAD_COUNT: config.count("num_heads"),
        **dict.fromkeys((k.KEY_LENGTH, k.VALUE_LENGTH), config.count("d_kv", 64)),
        k.RMS_EPSILON: config.number("layer_norm_epsilon", 1e-6),
        BUCKETS: config.count("relative_attention_num_buckets", 32),
    }


def _whole(config: Config) -> Hparams:
    found = _encoder(config)
    if (count := config.count("num_decoder_layers", found[k.BLOCK_COUNT])) > found[k.BLOCK_COUNT]:
        config.reject("num_decoder_layers", "at most num_layers, since llama.cpp's cache has no more blocks")
    start = config.count("decoder_start_token_id", config.get("pad_token_id", 0), least=0)
    return found | {DECODER_BLOCK_COUNT: count, DECODER_START: start}


def _embedding(request: Request) -> Weights:
    return request.take("encoder.embed_tokens" if request.has("encoder.embed_tokens") else "shared")


def _last_norm(request: Request) -> Weights:
    """The original T5 divides this norm's output by the root of its length. No key says so.

    A file with no head and no gates is known for the original by its tensors. In others the norm takes the factor.
    """
    config, norm = request.config, request.take("decoder.final_layer_norm")
    if not config.flag("scale_decoder_outputs"):
        return norm
    table = replace(request, shape=(request.model.vocab, norm.width))
    has_own_head = table.has("lm_head") and not are_equal(table.take("lm_head"), _embedding(table))
    if has_own_head or _is_gated(config):
        config.notes.append("llama.cpp does not scale the decoder's output, so its last norm is rescaled")
        return norm.mapped(lambda rows: rows * np.float32(norm.width**-0.5))
    config.notes.append(
        f"llama.cpp makes the original T5's logits {norm.width**0.5:.1f} times too large, which sharpens sampling"
    )
    return norm


def _scaling(stated: Config) -> dict[str, Any]:
    return {"scale_decoder_outputs": stated.get("scale_decoder_outputs", stated.flag("tie_word_embeddings", True))}


def _stack(side: str, *attentions: tuple[str, str]) -> dict[str, Origin]:
    """A block is a list of layers: each of `attentions`, by GGUF's name and transformers', and then the FFN."""
    last = len(attentions)

    def within(layer: int, name: str) -> Callable[[Request], Weights]:
        return lambda request: request.take(f"/{side}oder.{request.prefix}layer.{layer}.{name}")

    def up(request: Request) -> Weights:
        return within(last, "DenseReluDense.wi_1" if _is_gated(request.config) else "DenseReluDense.wi")(request)

    found = {"attn_rel_b": within(0, "SelfAttention.relative_attention_bias")}
    for layer, (stem, module) in enumerate(attentions):
        found[f"{stem}_norm"] = within(layer, "layer_norm")
        found |= {f"{stem}_{part}": within(layer, f"{module}.{part}") for part in "qkvo"}
    found |= {
        "ffn_norm": within(last, "layer_norm"),
        "ffn_gate": within(last, "DenseReluDense.wi_0"),
        "ffn_up": up,
        "ffn_down": within(last, "DenseReluDense.wo"),
    }
    return {f"{side}.{stem}": origin for stem, origin in found.items()}


def _needs(config: Config, slot: Slot) -> bool:
    if ".attn_rel_b." in slot.name:
        return bool(config.get("model_type") == "umt5")
    return ".ffn_gate.weight" in slot.name and _is_gated(config)


def _family(**defaults: Any) -> Family:
    encoder = Family(
        "t5encoder",
        _encoder,
        {"token_embd": _embedding, "enc.output_norm": "encoder.final_layer_norm", **_stack("enc", _SELF)},
        defaults | {"tie_word_embeddings": True},
        _needs,
        ignored=r"^(shared|decoder|lm_head)\.",
        root="",
        layers="block",
    )
    decoder = {"dec.output_norm": _last_norm, "output": "lm_head", **_stack("dec", _SELF, _CROSS)}
    return replace(
        encoder,
        architecture="t5",
        hparams=_whole,
        tensors={**encoder.tensors, **decoder},
        # Copies of the embedding, and a table that the first checkpoints have and never read.
        ignored=r"^(shared|decoder\.embed_tokens)\.|EncDecAttention\.relative_attention_bias",
        respelled=_scaling,
        sibling=(lambda config: "EncoderModel" in str(config.get("architectures")), encoder),
    )


_LATER = {"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "feed_forward_proj": "gated-gelu"}

TYPES = {
    "t5": _family(vocab_size=32128, d_ff=2048, num_layers=6, num_heads=8, feed_forward_proj="relu"),
    "mt5": replace(_family(**_LATER), respelled=lambda stated: {"scale_decoder_outputs": False}),
    "umt5": _family(**_LATER),
}
