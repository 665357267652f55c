"""Faults in the tensor inventory, the hparams and the labels."""

from dataclasses import replace

import numpy as np

from gguf_conformance.container import TENSOR_TYPES, Value, ValueType
from gguf_conformance.container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY
from gguf_conformance.reference.quantize.encode import ENCODERS

from ..drafts import Draft, f32, held, ones, text, u32
from .fault import acceptable, refused, silent

_ARCHITECTURE = "general.architecture"
_HEADS, _KV_HEADS = "llama.attention.head_count", "llama.attention.head_count_kv"
_BLOCKS, _EPSILON = "llama.block_count", "llama.attention.layer_norm_rms_epsilon"


def _plus(draft: Draft, key: str, more: int) -> Draft:
    return draft.keys({key: u32(draft.metadata[key].data + more)})


def _per_block(draft: Draft, item_type: ValueType, surplus: int) -> Draft:
    count = draft.metadata[_BLOCKS].data + surplus
    return draft.keys({_HEADS: Value.array(item_type, [draft.metadata[_HEADS].data] * count)})


def _rotary_buffers(draft: Draft) -> Draft:
    blocks = range(draft.metadata[_BLOCKS].data)
    return draft.with_tensor(*(ones(f"blk.{index}.attn_rot_embd.weight", (8,)) for index in blocks))


def _as_f16(draft: Draft, name: str) -> Draft:
    halves = ENCODERS["F16"](np.frombuffer(draft.data(name), "<f4"))
    return draft.with_tensor(held(replace(draft.tensors[name], type=TENSOR_TYPES["F16"]), halves))


def _integer_matrix(draft: Draft) -> Draft:
    matrix = draft.tensors["blk.1.ffn_up.weight"]
    return draft.with_tensor(replace(ones(matrix.name, matrix.shape), type=TENSOR_TYPES["I32"]))


def _labelled(draft: Draft, label: str) -> Draft:
    return draft.keys({FILE_TYPE_KEY: u32(FILE_TYPE_IDS[label])})


FAULTS = (
    refused("no-architecture", "keys.architecture", lambda d: d.keys({_ARCHITECTURE: None})),
    refused("ollama-spelling", "keys.architecture-spelling", lambda d: d.keys({_ARCHITECTURE: text("gptoss")})),
    refused("bundled-vision", "tensors.bundled-vision", lambda d: d.with_tensor(ones("v.blk.0.attn_q.weight", (8, 8)))),
    refused("rotary-buffers", "tensors.unexpected", _rotary_buffers),
    refused("tensor-missing", "tensors.missing", lambda d: d.without("blk.1.ffn_up.weight")),
    refused("tensor-shape", "tensors.shape", lambda d: d.reshaped("blk.1.ffn_up.weight")),
    refused("no-tensors", "tensors.missing", lambda d: d.without(*d.tensors)),
    refused("embedding-rows", "tensors.vocabulary-size", lambda d: d.reshaped("token_embd.weight")),
    silent(
        "expert-gate-missing", "tensors.incomplete", lambda d: d.without("blk.0.ffn_gate_exps.weight"), base="llama/moe"
    ),
    silent("half-precision-norm", "tensors.type", lambda d: _as_f16(d, "blk.1.attn_norm.weight")),
    silent(
        "half-precision-convolution",
        "tensors.type",
        lambda d: _as_f16(d, "blk.0.ssm_conv1d.weight"),
        base="mamba2/plain",
    ),
    silent("integer-matrix", "tensors.type", _integer_matrix),
    acceptable(
        "half-precision-mtp-norm",
        "tensors.type-side-use",
        lambda d: _as_f16(d, "blk.2.nextn.enorm.weight"),
        base="qwen35/mtp",
    ),
    acceptable("mtp-without-tensors", "tensors.mtp-absent", lambda d: d, base="qwen35/trunk-only"),
    refused(
        "mtp-not-counted", "keys.contradicts-tensors", lambda d: _plus(d, "qwen35.block_count", -1), base="qwen35/mtp"
    ),
    refused(
        "mtp-not-declared",
        "keys.contradicts-tensors",
        lambda d: d.keys({"glm4moe.nextn_predict_layers": None}),
        base="glm4moe/mtp",
    ),
    refused(
        "mtp-array-too-short",
        "keys.array-length",
        lambda d: d.keys({"qwen35.attention.recurrent_layers": Value.array(ValueType.BOOL, [True, False])}),
        base="qwen35/mtp",
    ),
    refused("key-missing", "keys.missing", lambda d: d.keys({_EPSILON: None})),
    refused("head-count-missing", "keys.missing", lambda d: d.keys({_HEADS: None})),
    refused("key-type", "keys.type", lambda d: d.keys({_BLOCKS: replace(d.metadata[_BLOCKS], type=ValueType.U64)})),
    refused("item-type", "keys.type", lambda d: _per_block(d, ValueType.F32, 0)),
    refused("array-after-pruning", "keys.array-length", lambda d: _per_block(d, ValueType.U32, 2)),
    refused("no-blocks", "keys.value", lambda d: d.keys({_BLOCKS: u32(0)})),
    refused("unknown-rope-scaling", "keys.value", lambda d: d.keys({"llama.rope.scaling.type": text("ntk")})),
    silent("epsilon-nan", "keys.impossible", lambda d: d.keys({_EPSILON: f32(float("nan"))})),
    silent("rope-base-0", "keys.impossible", lambda d: d.keys({"llama.rope.freq_base": f32(0)})),
    silent("rope-factor-negative", "keys.impossible", lambda d: d.keys({"llama.rope.scaling.factor": f32(-4)})),
    silent(
        "rope-length-0", "keys.breaks-graph", lambda d: d.keys({"phi3.rope.dimension_count": u32(0)}), base="phi3/plain"
    ),
    silent(
        "unknown-gating",
        "keys.breaks-graph",
        lambda d: d.keys({"deepseek2.expert_gating_func": u32(9)}),
        base="deepseek2/plain",
    ),
    silent(
        "key-length-past-queries",
        "keys.breaks-graph",
        lambda d: d.keys({"qwen2.attention.key_length": u32(16)}),
        base="qwen2/plain",
    ),
    silent(
        "no-sliding-block",
        "keys.breaks-graph",
        lambda d: d.keys({"gemma3.attention.sliding_window_pattern": u32(1)}),
        base="gemma3/plain",
    ),
    acceptable(
        "mtp-block-without-kv-heads",
        "keys.breaks-drafting",
        lambda d: d.keys({"qwen35.attention.head_count_kv": Value.array(ValueType.U32, [2, 2, 0])}),
        base="qwen35/mtp",
    ),
    acceptable("no-graph-for-fused-qkv", "graph.unsupported", lambda d: d, base="kimi-k3/fused-qkv"),
    acceptable("one-bias-lost", "tensors.uneven", lambda d: d.without("blk.1.attn_q.bias"), base="qwen2/plain"),
    refused("width-contradicted", "keys.contradicts-tensors", lambda d: _plus(d, "llama.feed_forward_length", 32)),
    refused("kv-heads-missing", "keys.contradicts-tensors", lambda d: d.keys({_KV_HEADS: None})),
    refused("block-count-contradicted", "keys.contradicts-tensors", lambda d: _plus(d, _BLOCKS, 1)),
    acceptable("wrong-file-type", "label.file-type", lambda d: _labelled(d, "BF16")),
    acceptable("wrong-file-name", "label.file-name", lambda d: {"model-bf16.gguf": d}),
    acceptable("fallen-back", "label.fallback", lambda d: _labelled(d, "Q4_K_M"), base="llama/f16"),
)
