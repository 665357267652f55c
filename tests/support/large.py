"""Large inputs, written without holding them in memory."""

import math
import os

import numpy as np

from gguf_conformance.architectures import keys as k
from gguf_conformance.container import TENSOR_TYPES, Tensor, Value, ValueType, read_file
from gguf_conformance.container.layout import align
from gguf_conformance.container.saver import encode
from gguf_conformance.generators.checkpoints.case import tensor_shapes
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.reference.checkpoints.checkpoint import read_json
from gguf_conformance.reference.checkpoints.safetensors_file import write_safetensors
from gguf_conformance.reference.convert.slots import encode_keys
from gguf_conformance.reference.quantize.encode import ENCODERS
from tests.support.checkpoints import edit_json
from tests.support.drafts import Draft


def large_checkpoint(case_id, folder, **settings):
    """A tiny checkpoint with other sizes in its config, and BF16 weights to match."""
    case = CHECKPOINTS[case_id]
    case.write(folder)
    edit_json(folder / "config.json", settings)
    # A prime length, so that the repeats do not line up with rows.
    noise = ENCODERS["BF16"](np.random.default_rng(0).normal(0, 0.02, 1_000_003))

    def repeated(size):
        return (noise[: size - start] for start in range(0, size, len(noise)))

    shapes = tensor_shapes(read_json(folder / "config.json"), case.stacked)
    tensors = {name: ("BF16", shape, repeated(2 * math.prod(shape))) for name, shape in shapes.items()}
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


_VOCABULARY = 129_280
# From deepseek-ai/DeepSeek-V3's config.json.
_HPARAMS = {
    k.BLOCK_COUNT: 61,
    k.CONTEXT_LENGTH: 163_840,
    k.EMBEDDING_LENGTH: 7168,
    k.FEED_FORWARD_LENGTH: 18_432,
    k.HEAD_COUNT: 128,
    k.HEAD_COUNT_KV: 1,
    k.RMS_EPSILON: 1e-6,
    k.STATED_VOCAB_SIZE: _VOCABULARY,
    k.Q_LORA_RANK: 1536,
    k.KV_LORA_RANK: 512,
    k.KEY_LENGTH: 576,
    k.VALUE_LENGTH: 512,
    k.KEY_LENGTH_MLA: 192,
    k.VALUE_LENGTH_MLA: 128,
    k.ROPE_DIMENSION_COUNT: 64,
    k.LEADING_DENSE_BLOCK_COUNT: 3,
    k.EXPERT_COUNT: 256,
    k.EXPERT_USED_COUNT: 8,
    k.EXPERT_SHARED_COUNT: 1,
    k.EXPERT_FEED_FORWARD_LENGTH: 2048,
    k.EXPERT_GATING_FUNC: k.SIGMOID,
}
# Written out, so that they do not come from the declaration that they test.
_ENDS = {
    "token_embd.weight": ("Q6_K", 7168, _VOCABULARY),
    "output_norm.weight": ("F32", 7168),
    "output.weight": ("Q6_K", 7168, _VOCABULARY),
}
_ATTENTION = {
    "attn_norm.weight": ("F32", 7168),
    "attn_q_a.weight": ("Q6_K", 7168, 1536),
    "attn_q_a_norm.weight": ("F32", 1536),
    "attn_q_b.weight": ("Q6_K", 1536, 24_576),
    "attn_kv_a_mqa.weight": ("Q6_K", 7168, 576),
    "attn_kv_a_norm.weight": ("F32", 512),
    "attn_k_b.weight": ("Q8_0", 128, 512, 128),
    "attn_v_b.weight": ("Q8_0", 512, 128, 128),
    "attn_output.weight": ("Q6_K", 16_384, 7168),
    "ffn_norm.weight": ("F32", 7168),
}
_DENSE = {
    "ffn_gate.weight": ("Q6_K", 7168, 18_432),
    "ffn_up.weight": ("Q6_K", 7168, 18_432),
    "ffn_down.weight": ("Q6_K", 18_432, 7168),
}
_ROUTED = {
    "ffn_gate_inp.weight": ("F32", 7168, 256),
    "exp_probs_b.bias": ("F32", 256),
    "ffn_gate_exps.weight": ("Q2_K", 7168, 2048, 256),
    "ffn_up_exps.weight": ("Q2_K", 7168, 2048, 256),
    "ffn_down_exps.weight": ("Q3_K", 2048, 7168, 256),
    "ffn_gate_shexp.weight": ("Q6_K", 7168, 2048),
    "ffn_up_shexp.weight": ("Q6_K", 7168, 2048),
    "ffn_down_shexp.weight": ("Q6_K", 2048, 7168),
}


def _full_sized_tokenizer():
    tiny = {name: each for name, each in Draft.of("llama/bpe").metadata.items() if name.startswith("tokenizer.")}
    spare = range(len(tiny[k.TOKENS.name].data), _VOCABULARY)
    more = {
        k.TOKENS: [f"t{at}" for at in spare],
        k.TOKEN_TYPES: [1] * len(spare),
        k.MERGES: [f"t {at}" for at in spare],
    }
    return tiny | {
        key.name: Value.array(tiny[key.name].item_type, (*tiny[key.name].data, *items)) for key, items in more.items()
    }


def sparse_deepseek_v3(folder):
    """Six shards with DeepSeek-V3's hparams and shapes, whose 250 GB of data are holes. Returns the first."""
    rows = _ENDS | {
        f"blk.{block}.{name}": row
        for block in range(61)
        for name, row in (_ATTENTION | (_DENSE if block < 3 else _ROUTED)).items()
    }
    tensors = {name: Tensor(name, tuple(shape), TENSOR_TYPES[kind], list) for name, (kind, *shape) in rows.items()}
    labels = {"general.quantization_version": Value(ValueType.U32, 2)}
    shards = Draft(encode_keys("deepseek2", _HPARAMS) | labels | _full_sized_tokenizer(), tensors).shards([181] * 5)
    for name, shard in shards.items():
        (folder / name).write_bytes(next(encode(shard.metadata, list(shard.tensors.values()))))
        os.truncate(folder / name, align(read_file(folder / name).data_end, 32))
    return folder / next(iter(shards))
