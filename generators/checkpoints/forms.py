"""Checkpoints as people have them: awkward ones that must convert, and broken ones that must not."""

import codecs
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gguf_conformance.reference.floats import DECODERS, numpy_type

from .case import CheckpointCase, Contents, tiny_weights, write_weights
from .decoders import GPT_OSS_MXFP4
from .families import DEEPSEEK_V3, FALLBACK, GPT2, LLAMA, LLAMA_BPE, QWEN35
from .tokenizers import VOCAB_SIZE, added_token

Change = Callable[[Contents], object]

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_QUERY = "model.layers.0.self_attn.q_proj.weight"
# Neither divides the other side of the tiny matrices, so the last blocks are partial.
_FP8_BLOCK = (24, 40)
_GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def _set(**attributes: Any) -> Change:
    return lambda contents: vars(contents).update(attributes)


def _configured(**settings: Any) -> Change:
    return lambda contents: contents.config.update(settings)


def _without(start: str) -> Change:
    return lambda contents: [contents.tensors.pop(name) for name in list(contents.tensors) if name.startswith(start)]


def _renamed(replacements: dict[str, str]) -> Change:
    def change(contents: Contents) -> None:
        for old, new in replacements.items():
            contents.tensors = {name.replace(old, new): each for name, each in contents.tensors.items()}

    return change


def _halved(name: str) -> Change:
    def cut(folder: Path) -> None:
        data = (folder / name).read_bytes()
        (folder / name).write_bytes(data[: len(data) // 2])

    return _set(afterwards=cut)


def _fp8(contents: Contents) -> None:
    tall, wide = _FP8_BLOCK
    contents.config["quantization_config"] = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [tall, wide]}
    magnitudes = DECODERS["F8_E4M3"](bytes(range(126)))
    for name in [name for name in contents.tensors if name.endswith("_proj.weight")]:
        weights = contents.tensors.pop(name)
        grid = (-(-len(weights) // tall), -(-weights.shape[1] // wide))
        scales = (np.abs(tiny_weights(name, grid, "scales")) + np.float32(1)) / np.float32(1024)
        scaled = weights / scales.repeat(tall, 0).repeat(wide, 1)[: len(weights), : weights.shape[1]]
        codes = np.searchsorted(magnitudes, np.abs(scaled)) | (scaled < 0) << 7
        contents.encoded[name] = codes.astype(np.uint8).view(numpy_type("F8_E4M3"))
        contents.tensors[f"{name}_scale_inv"] = scales


def _rope_buffers(contents: Contents) -> None:
    contents.tensors |= {f"model.layers.{at}.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32) for at in (0, 1)}


def _mask_buffers(contents: Contents) -> None:
    for at in (0, 1):
        contents.tensors[f"transformer.h.{at}.attn.bias"] = np.tri(256, dtype=np.float32)[None, None]
        contents.tensors[f"transformer.h.{at}.attn.masked_bias"] = np.array(-1e4, np.float32)


def _tied_head_stored(contents: Contents) -> None:
    contents.config["tie_word_embeddings"] = True
    contents.tensors[_HEAD] = contents.tensors[_EMBEDDING]


def _merges_as_strings(contents: Contents) -> None:
    model = contents.files["tokenizer.json"]["model"]
    model["merges"] = [pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]]


def _padded_embedding(contents: Contents) -> None:
    contents.config["vocab_size"] += 32
    for name in (_EMBEDDING, _HEAD):
        contents.tensors[name] = np.vstack([contents.tensors[name], tiny_weights(name, (32, 64), "padding")])


def _added_tokens(contents: Contents) -> None:
    _padded_embedding(contents)
    added = [added_token(VOCAB_SIZE, "<|tool|>"), added_token(VOCAB_SIZE + 1, "<think>", special=False)]
    decoder = {str(token.pop("id")): token for token in added}
    contents.files["tokenizer_config.json"]["added_tokens_decoder"] = decoder


def _template_file(contents: Contents) -> None:
    contents.files["chat_template.jinja"] = contents.files["tokenizer_config.json"].pop("chat_template")


def _rope_parameters(contents: Contents) -> None:
    contents.config["rope_parameters"] = {"rope_type": "default", "rope_theta": contents.config.pop("rope_theta")}


def _as_windows_saves(folder: Path) -> None:
    for path in folder.glob("*.json"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))


def _consolidated(folder: Path) -> None:
    write_weights(folder / "consolidated.safetensors", {"tok_embeddings.weight": np.zeros(2, np.float32)})


def _adapter(contents: Contents) -> None:
    contents.files["adapter_config.json"] = {"peft_type": "LORA", "r": 4, "target_modules": ["q_proj"]}
    stem = f"base_model.model.{_QUERY.removesuffix('.weight')}"
    contents.tensors = {f"{stem}.lora_{half}.weight": np.ones((4, 4), np.float32) for half in "AB"}
    contents.afterwards = lambda folder: (folder / "model.safetensors").replace(folder / "adapter_model.safetensors")


def _packed(method: str, name: str, dtype: type[np.integer[Any]], shape: tuple[int, int]) -> Change:
    """One weight of 64 by 64 in four bits, with none of its scales."""

    def change(contents: Contents) -> None:
        contents.config["quantization_config"] = {"quant_method": method, "bits": 4}
        del contents.tensors[_QUERY]
        contents.encoded[_QUERY.replace("weight", name)] = np.zeros(shape, dtype)

    return change


def _pickled(contents: Contents) -> None:
    contents.tensors.clear()
    # An empty dictionary, which is harmless to load.
    contents.files["pytorch_model.bin"] = b"\x80\x02}q\x00."


def _form(variant: str, change: Change, base: CheckpointCase = LLAMA, refusal: str | None = None) -> CheckpointCase:
    return replace(base, variant=variant, change=change, refusal=refusal)


def _bad(variant: str, refusal: str, change: Change, base: CheckpointCase = LLAMA) -> CheckpointCase:
    return _form(variant, change, base, refusal)


FORM_CASES = (
    _form("f16", _set(dtype="F16")),
    _form("bf16", _set(dtype="BF16")),
    _form("fp8", _fp8),
    _form("sharded", _set(shards=3)),
    _form("consolidated-beside-shards", _set(shards=2, afterwards=_consolidated)),
    _form("rope-buffers", _rope_buffers),
    _form("mask-buffers", _mask_buffers, GPT2),
    _form("tied-head-stored", _tied_head_stored),
    _form("no-prefix", _renamed({"model.": ""})),
    _form("no-prefix", _renamed({"transformer.": ""}), GPT2),
    _form("merges-as-strings", _merges_as_strings, LLAMA_BPE),
    _form("added-tokens", _added_tokens),
    _form("padded-embedding", _padded_embedding),
    _form("template-file", _template_file),
    _form("rope-parameters", _rope_parameters),
    _form("no-scoring-func", lambda contents: contents.config.pop("scoring_func"), DEEPSEEK_V3),
    _form("bom-and-crlf", _set(shards=2, afterwards=_as_windows_saves)),
    _form("hub-cache", _set(cached=True)),
    _form("mtp-absent", _without("mtp."), QWEN35),
    _form("mtp-absent", _without("model.layers.2."), DEEPSEEK_V3),
    GPT_OSS_MXFP4,
    _bad("no-weights", "no weights", _without("")),
    _bad("missing-shard", "00002-of", _set(shards=3, afterwards=lambda to: next(to.glob("*-00002-of-*")).unlink())),
    _bad("missing-tensor", _QUERY, _without(_QUERY)),
    _bad("missing-expert", "experts.3.", _without("model.layers.1.mlp.experts.3."), DEEPSEEK_V3),
    _bad("missing-head", _HEAD, _without(_HEAD)),
    _bad("gguf-names", "GGUF names", _renamed(_GGUF_NAMES)),
    _bad("wrong-shape", "config.json implies", _configured(intermediate_size=128)),
    _bad("extra-block", "no place for model.layers.1.", _configured(num_hidden_layers=1)),
    _bad("adapter", "adapter", _adapter),
    _bad("bitsandbytes", "bitsandbytes", _packed("bitsandbytes", "weight", np.uint8, (2048, 1))),
    _bad("gptq", "gptq", _packed("gptq", "qweight", np.int32, (8, 64))),
    _bad("pickle", "pickle", _pickled),
    _bad("truncated-weights", "cut short", _halved("model.safetensors")),
    _bad("truncated-tokenizer", "tokenizer.json", _halved("tokenizer.json"), replace(LLAMA, tokenizer=FALLBACK)),
)
