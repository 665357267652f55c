"""A tiny checkpoint: its recipe, and its files before they are written."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from gguf_conformance.architectures import Fill, Slot
from gguf_conformance.architectures import keys as k
from gguf_conformance.container.atomic import atomic_write
from gguf_conformance.errors import ConformanceError
from gguf_conformance.reference.checkpoints.checkpoint import INDEX, read_json
from gguf_conformance.reference.convert.conversion import with_mtp
from gguf_conformance.reference.convert.families import family_of
from gguf_conformance.reference.convert.family import Hparams
from gguf_conformance.reference.convert.slots import encode_keys, fill_slots
from gguf_conformance.reference.convert.store import saved_name
from gguf_conformance.reference.convert.weights import Weights
from gguf_conformance.reference.floats import Floats, numpy_type

from ..weights import tensor_for
from .tokenizers import Files, added_token

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
# llama.cpp's converter looks these up in every GLM model.
_GLM_TOKENS = ("[gMASK]", "<|user|>", "<|observation|>", "<|endoftext|>")
_REVISION = "0" * 40


@dataclass
class Contents:
    # JSON documents, text or bytes.
    files: Files
    tensors: dict[str, Floats]
    dtype: str = "F32"
    # Tensors that keep their own type, whatever `dtype` is.
    encoded: dict[str, NDArray[Any]] = field(default_factory=dict)
    shards: int = 1
    # Done to the folder once it is written.
    afterwards: Callable[[Path], object] = lambda folder: None
    # Laid out as the Hugging Face cache is, with links to blobs.
    cached: bool = False

    @property
    def config(self) -> dict[str, Any]:
        document: dict[str, Any] = self.files["config.json"]
        return document


@dataclass(frozen=True)
class CheckpointCase:
    variant: str
    config: Mapping[str, Any]
    tokenizer: Callable[[], Files]
    # The experts of a block are one tensor, as transformers holds them.
    stacked: bool = False
    change: Callable[[Contents], object] = lambda contents: None
    # For a checkpoint that must not convert: words that a message about the cause contains.
    refusal: str | None = None

    @property
    def architecture(self) -> str:
        return family_of(self.config)[0].architecture

    @property
    def id(self) -> str:
        return f"{self.architecture}/{self.variant}"

    def write(self, folder: Path, seed: int = 0, tokenizer: Path | None = None) -> Path:
        """Returns the folder to give a converter. `tokenizer` has files to use in place of a tiny byte-level BPE."""
        files = {"config.json": deepcopy(dict(self.config)), **deepcopy(self.tokenizer())}
        if tokenizer and (files.get("tokenizer.json", {}).get("decoder") or {}).get("type") == "ByteLevel":
            try:
                _borrow_tokenizer(files, tokenizer)
            except (KeyError, TypeError, ValueError):
                raise ConformanceError(f"{tokenizer / 'tokenizer.json'} is not a BPE tokenizer") from None
        # Forms of one family share their weights, so that they can be held against one another.
        contents = Contents(files, _tensors(files["config.json"], self.stacked, f"{self.architecture}/{seed}"))
        self.change(contents)
        return _write(contents, folder)


def _borrow_tokenizer(files: Files, folder: Path) -> None:
    wrapping = files["tokenizer.json"]["post_processor"] or {}
    ends = {role: wrapping[role][0] for role in ("cls", "sep") if role in wrapping}
    files["tokenizer.json"] = document = read_json(folder / "tokenizer.json")
    files |= {name: read_json(folder / name) for name in _TOKENIZER_FILES[1:] if (folder / name).exists()}
    # Under a model's own class, transformers may swap in another pre-tokenizer than the one in tokenizer.json.
    files["tokenizer_config.json"]["tokenizer_class"] = "PreTrainedTokenizerFast"
    ids = document["model"]["vocab"] | {token["content"]: token["id"] for token in document["added_tokens"]}
    lacking, count = [token for token in (*_GLM_TOKENS, *ends.values()) if token not in ids], max(ids.values()) + 1
    document["added_tokens"] += [added_token(count + at, token) for at, token in enumerate(lacking)]
    of_text = files["config.json"].get("text_config", files["config.json"])
    # Published embeddings are padded, and llama.cpp's converter counts on that for Mamba and its hybrids.
    of_text["vocab_size"] = math.ceil((count + len(lacking)) / 64) * 64
    if ends:
        # An encoder keeps the tokens at the ends of a text, which converters count on.
        ids |= {token: count + at for at, token in enumerate(lacking)}
        document["post_processor"] = wrapping | {role: [token, ids[token]] for role, token in ends.items()}
        files.pop("special_tokens_map.json", None)
        for name, role in (("bos", "cls"), ("cls", "cls"), ("eos", "sep"), ("sep", "sep")):
            files["tokenizer_config.json"][f"{name}_token"] = ends[role]
            files["config.json"][f"{name}_token_id"] = ids[ends[role]]


@dataclass
class _Recorder:
    """A store that has whatever is asked of it."""

    stacked: bool
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return self.stacked and name.endswith(("experts.gate_up_proj", "experts.down_proj", "mlp.gate.weight"))

    def take(self, name: str, shape: tuple[int, ...]) -> Weights:
        self.shapes[name] = shape
        return Weights(shape, lambda start, stop: np.zeros((stop - start, shape[-1]), np.float32))


def tensor_shapes(document: Mapping[str, Any], stacked: bool) -> dict[str, tuple[int, ...]]:
    """The tensors that a config calls for, named without the model's root."""
    family, config = family_of(document)
    mtp = config.count(family.mtp_count, 0, least=0) if family.mtp_count else 0
    vocabulary: Hparams = {k.TOKENIZER_MODEL: "none", k.VOCAB_SIZE: config.count("vocab_size")}
    metadata = encode_keys(family.architecture, with_mtp(family.hparams(config), mtp) | vocabulary)
    recorder = _Recorder(stacked)
    fill_slots(family, config, metadata, recorder, only_needed=True)
    return recorder.shapes


def _tensors(document: Mapping[str, Any], stacked: bool, seed: str) -> dict[str, Floats]:
    family, shapes = family_of(document)[0], tensor_shapes(document, stacked)
    return {saved_name(family, name): tiny_weights(name, shape, seed) for name, shape in shapes.items()}


def tiny_weights(name: str, shape: tuple[int, ...], seed: str) -> Floats:
    slot = Slot(name, shape[::-1], fill=Fill.NEAR_ZERO if name.endswith("bias") else None)
    return np.frombuffer(b"".join(tensor_for(slot, "F32", seed).chunks()), "<f4").reshape(shape)


def write_weights(path: Path, tensors: dict[str, NDArray[Any]]) -> None:
    # The library's own `save_file` would report a full disk without the file's name.
    with atomic_write(path) as stream:
        stream.write(safetensors.numpy.save(tensors, {"format": "pt"}))


def _write(contents: Contents, root: Path) -> Path:
    folder = root / "snapshots" / _REVISION if contents.cached else root
    if contents.cached:
        # Writing through the links of an earlier run would change blobs that are named for their contents.
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    plain = {name: each.astype(numpy_type(contents.dtype), order="C") for name, each in contents.tensors.items()}
    stored, count = plain | contents.encoded, contents.shards
    shards = [f"model-{at:05d}-of-{count:05d}.safetensors" for at in range(1, count + 1)]
    places = {name: shards[at % count] if count > 1 else "model.safetensors" for at, name in enumerate(stored)}
    for file in set(places.values()):
        write_weights(folder / file, {name: each for name, each in stored.items() if places[name] == file})
    index = {INDEX: {"metadata": {}, "weight_map": places}} if count > 1 else {}
    for name, content in (contents.files | index).items():
        text = json.dumps(content, indent=2, ensure_ascii=False) if isinstance(content, dict) else content
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    contents.afterwards(folder)
    for path in list(folder.iterdir()) if contents.cached else ():
        blob = Path("blobs", hashlib.sha256(path.read_bytes()).hexdigest())
        (root / "blobs").mkdir(exist_ok=True)
        path.replace(root / blob)
        path.symlink_to("../.." / blob)
    return folder
