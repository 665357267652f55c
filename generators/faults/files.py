"""Bad downloads, damaged containers and broken shard sets."""

import hashlib
import json
import struct
from dataclasses import replace

from gguf_conformance.container import TENSOR_TYPES, Value, ValueType
from gguf_conformance.container.layout import align
from gguf_conformance.container.model import SPLIT_COUNT, SPLIT_TENSOR_COUNT

from ..drafts import Draft, held, ones, text, u32
from .fault import Content, acceptable, refused, silent

_NORM = "output_norm.weight"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 98362432\n"
_SHARDS = [f"model-0000{number}-of-00003.gguf" for number in (1, 2, 3)]


def _patched(draft: Draft, old: bytes, new: bytes) -> bytes:
    return draft.encode().replace(old, new, 1)


def _with_type_id(draft: Draft, type_id: int) -> Draft:
    return draft.with_tensor(replace(draft.tensors[_NORM], type=replace(draft.tensors[_NORM].type, id=type_id)))


def _partial_block(draft: Draft) -> Draft:
    """Q6_K's id over rows that are no multiple of 256."""
    return _with_type_id(draft, TENSOR_TYPES["Q6_K"].id)


def _five_dimensions(draft: Draft) -> Draft:
    return draft.with_tensor(held(replace(draft.tensors[_NORM], shape=(*draft.tensors[_NORM].shape, 1, 1, 1, 1))))


def moved_last_tensor(draft: Draft, distance: int) -> bytes:
    """The last tensor and its data, moved by some bytes."""
    *others, last = draft.tensors.values()
    offset, length = (
        sum(align(len(draft.data(each.name)), 32) for each in others),
        align(len(draft.data(last.name)), 32),
    )
    row = struct.pack("<IQ", last.type.id, offset)
    data = _patched(draft, row, struct.pack("<IQ", last.type.id, offset + distance))
    return data[: min(distance, 0) - length] + bytes(max(distance, 0)) + data[-length:]


def _unpadded(draft: Draft) -> bytes:
    """The last tensor starts right where a tensor of 4 bytes ends."""
    *others, last = draft.tensors.values()
    return moved_last_tensor(
        Draft(draft.metadata, {}).with_tensor(*others, ones("blk.0.attn_q.scale", (1,)), last), -28
    )


def _shards(draft: Draft) -> dict[str, Content]:
    return dict(draft.shards([5, 5]))


def _foreign_shard(draft: Draft) -> dict[str, Content]:
    """The last shard of a model with one tensor more, whose other tensors have the same names and shapes."""
    shards = draft.shards([5, 5])
    count = Value(ValueType.I32, len(draft.tensors) + 1)
    return {**shards, _SHARDS[2]: shards[_SHARDS[2]].keys({SPLIT_TENSOR_COUNT: count})}


def _swapped_shards(draft: Draft) -> dict[str, Content]:
    shards = _shards(draft)
    return {**shards, _SHARDS[1]: shards[_SHARDS[2]], _SHARDS[2]: shards[_SHARDS[1]]}


def ollama_store(blobs: dict[str, bytes], digests: dict[str, str] | None = None) -> dict[str, Content]:
    """A store with one model, `tiny:latest`, whose layers are given by kind."""
    digests = {kind: hashlib.sha256(data).hexdigest() for kind, data in blobs.items()} | (digests or {})
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digests[kind]}"} for kind in blobs
    ]
    manifest = json.dumps({"schemaVersion": 2, "layers": layers}).encode()
    return {
        "manifests/registry.ollama.ai/library/tiny/latest": manifest,
        **{f"blobs/sha256-{digests[kind]}": data for kind, data in blobs.items()},
    }


def _half(draft: Draft) -> bytes:
    data = draft.encode()
    return data[: len(data) // 2]


FAULTS = (
    refused("empty", "container.not-gguf", lambda _: b""),
    refused("git-lfs-pointer", "container.not-gguf", lambda _: _LFS_POINTER),
    refused("web-page", "container.not-gguf", lambda _: b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n"),
    refused("ggjt", "container.not-gguf", lambda d: b"tjgg" + d.encode()[4:]),
    refused("safetensors", "container.not-gguf", lambda _: struct.pack("<Q", 24) + b'{"__metadata__":{}}'.ljust(24)),
    refused("header-of-zeros", "container.not-gguf", lambda d: bytes(4096) + d.encode()[4096:]),
    refused("later-piece", "container.not-gguf", lambda d: {"model.gguf.part2of2": d.encode()[len(_half(d)) :]}),
    refused("first-piece", "container.data-truncated", lambda d: {"model.gguf.part1of2": _half(d)}),
    refused("cut-in-the-header", "container.header-truncated", lambda d: d.encode()[:3000]),
    refused("cut-in-the-data", "container.data-truncated", _half),
    silent("appended-download", "container.appended-download", lambda d: _half(d) + d.encode()),
    acceptable("trailing-data", "container.trailing-data", lambda d: d.encode() + b"signed by someone" * 4),
    refused("version-1", "container.version", lambda d: d.encode(version=1)),
    refused("version-4", "container.version", lambda d: d.encode(version=4)),
    refused("value-type", "container.malformed", lambda d: _patched(d, b"general.name\x08", b"general.name\x4d")),
    refused("huge-tensor-count", "container.malformed", lambda _: b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0)),
    refused(
        "big-endian", "container.byte-order", lambda d: Draft(d.metadata, {}).encode(byte_order="big"), kind="vocab"
    ),
    refused("alignment-24", "container.alignment", lambda d: d.keys({"general.alignment": u32(24)})),
    refused("key-twice", "container.key-name", lambda d: _patched(d, b"general.type", b"general.name")),
    refused("nested-array", "container.nested-array", lambda d: d.keys({"acme.x": Value.array(ValueType.ARRAY, [])})),
    refused(
        "tensor-twice",
        "container.tensor-name",
        lambda d: Draft(d.metadata, {**d.tensors, "again": d.tensors["token_embd.weight"]}),
    ),
    refused("name-of-64-bytes", "container.name-length", lambda d: d.with_tensor(ones("n" * 64, (4,)))),
    refused("retired-type-31", "container.tensor-type", lambda d: _with_type_id(d, 31)),
    refused("retired-type-37", "container.tensor-type", lambda d: _with_type_id(d, 37)),
    refused("type-of-a-fork", "container.tensor-type", lambda d: _with_type_id(d, 139)),
    refused("partial-block", "container.tensor-shape", _partial_block),
    refused("five-dimensions", "container.tensor-shape", _five_dimensions),
    refused("overlap", "container.tensor-offset", lambda d: moved_last_tensor(d, -32)),
    refused("gap", "container.tensor-offset", lambda d: moved_last_tensor(d, 64)),
    refused("padding-skipped", "container.tensor-offset", _unpadded),
    refused("shard-missing", "shards.missing", lambda d: {n: s for n, s in _shards(d).items() if n != _SHARDS[1]}),
    refused("shard-empty", "container.not-gguf", lambda d: {**_shards(d), _SHARDS[1]: b""}),
    refused("shard-renamed", "shards.renamed", lambda d: _shards(d)[_SHARDS[0]]),
    acceptable(
        "shards-in-capitals",
        "shards.suffix",
        lambda d: {name.replace(".gguf", ".GGUF"): shard for name, shard in _shards(d).items()},
        loads=False,
    ),
    refused("shards-swapped", "shards.numbering", _swapped_shards),
    silent("shard-of-another-model", "shards.numbering", _foreign_shard),
    refused(
        "shards-joined-with-cat",
        "shards.concatenated",
        lambda d: b"".join(s.encode() for s in d.shards([5, 5]).values()),
    ),
    refused(
        "stale-shard-count",
        "shards.stale-count",
        lambda d: d.shards([])["model-00001-of-00001.gguf"].keys({SPLIT_COUNT: Value(ValueType.U16, 3)}),
    ),
    refused(
        "altered-blob", "store.digest", lambda d: ollama_store({"model": d.encode()}, {"model": "0" * 64}), loads=None
    ),
    refused("spec-alignment-12", "spec.alignment", lambda d: d.keys({"general.alignment": u32(12)}), profile="spec"),
    refused("spec-name-of-65-bytes", "spec.name-length", lambda d: d.with_tensor(ones("n" * 65, (4,))), profile="spec"),
    refused("spec-overlap", "spec.tensor-offset", lambda d: moved_last_tensor(d, -32), profile="spec"),
    silent("spec-not-utf-8", "spec.encoding", lambda d: d.keys({"general.name": text("\udcff")}), profile="spec"),
    silent(
        "spec-bool-of-2",
        "spec.encoding",
        lambda d: _patched(
            d.keys({"acme.on": Value(ValueType.BOOL, True)}), b"acme.on\7\0\0\0\1", b"acme.on\7\0\0\0\2"
        ),
        profile="spec",
    ),
    acceptable("spec-five-dimensions", "spec.dimensions", _five_dimensions, profile="spec", loads=False),
    acceptable("spec-no-keys", "spec.required-key", lambda d: Draft({}, d.tensors), profile="spec", loads=False),
)
