"""Valid files that tools wrongly refuse."""

from dataclasses import replace

from gguf_conformance.architectures import keys
from gguf_conformance.container import Value, ValueType
from gguf_conformance.container.model import SPLIT_COUNT

from ..drafts import Draft, ones, text, u32, zeros
from .fault import valid
from .files import moved_last_tensor, ollama_store

_NORM = "output_norm.weight"


def _unchanged(draft: Draft) -> Draft:
    return draft


def _laxer_than_ggml(draft: Draft) -> bytes:
    nested = Value.array(ValueType.ARRAY, [Value.array(ValueType.U8, [1])])
    return moved_last_tensor(draft.keys({"acme.nested": nested}).with_tensor(ones("n" * 64, (4,))), 64)


FAULTS = (
    valid("plain", _unchanged),
    valid("trailing-padding", lambda d: d.encode() + bytes(4096)),
    valid("alignment-256", lambda d: d.keys({"general.alignment": u32(256)})),
    valid("version-2", lambda d: d.encode(version=2)),
    valid("first-shard-without-tensors", lambda d: d.shards([0, 9])),
    valid(
        "merged-shards",
        lambda d: d.shards([])["model-00001-of-00001.gguf"].keys({SPLIT_COUNT: Value(ValueType.U16, 0)}),
    ),
    valid(
        "trailing-one-written", lambda d: d.with_tensor(replace(d.tensors[_NORM], shape=(*d.tensors[_NORM].shape, 1)))
    ),
    valid("empty-array", lambda d: d.keys({"general.tags": Value.array(ValueType.STRING, [])})),
    valid(
        "no-chat-template",
        lambda d: d.keys(dict.fromkeys(("tokenizer.chat_template", "general.name", "general.finetune"))),
    ),
    valid("zero-bias", lambda d: d.with_tensor(zeros("blk.0.attn_output.bias", d.tensors[_NORM].shape))),
    valid("vendor-keys", lambda d: d.keys({"acme.recipe": text("secret"), "llama.acme.depth": u32(3)})),
    valid("reversed-tensors", lambda d: Draft(d.metadata, dict(reversed(d.tensors.items())))),
    valid(
        "kimi-k2-without-merges", lambda d: d.keys({keys.PRE_TOKENIZER.name: text("kimi-k2"), keys.MERGES.name: None})
    ),
    valid("vocabulary", lambda d: d.without(*d.tensors), kind="vocab", loads=False),
    valid("ollama-store", lambda d: ollama_store({"model": d.encode()}), loads=None),
    valid("spec-gap-nesting-and-long-name", _laxer_than_ggml, profile="spec", loads=False),
    valid("sentencepiece", _unchanged, base="llama/plain"),
    valid("zero-head-counts", _unchanged, base="jamba/plain"),
    valid(
        "zero-token-types",
        lambda d: d.with_tensor(zeros("token_types.weight", d.tensors["token_types.weight"].shape)),
        base="bert/plain",
    ),
    valid(
        "trailing-one-left-out",
        lambda d: d.with_tensor(
            replace(d.tensors["cls.output.weight"], shape=d.tensors["cls.output.weight"].shape[:1])
        ),
        base="bert/all-tensors",
    ),
    valid("mtp-only", _unchanged, base="qwen35/mtp-only"),
    valid("padded-embedding", _unchanged, base="inkling2/padded-vocabulary"),
)
