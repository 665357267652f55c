"""Load, describe and save models in a llama.cpp build. This runs in the worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..driver import CannotDo, Evaluation, LoadOptions, Passage, QuantizeOptions, Refused, Stage
from ..script import Output, Script
from .devices import Devices
from .evaluate import evaluate
from .library import ARCH_NAME, ARCH_SUPPORTS_SAVE, Library
from .passage import write_outputs
from .play import play
from .programs import run_program
from .quantizing import quantize
from .trace import Tracer
from .vocabulary import LoadedVocabulary

_MODEL_GETTERS = (
    *("n_ctx_train", "n_embd", "n_embd_inp", "n_embd_out", "n_layer", "n_layer_nextn", "n_head", "n_head_kv"),
    *("n_swa", "n_cls_out", "n_params", "rope_type", "rope_freq_scale_train", "decoder_start_token"),
)
_VOCAB_GETTERS = (
    *("n_tokens", "type", "bos", "eos", "eot", "sep", "pad", "mask", "get_add_bos", "get_add_eos", "get_add_sep"),
    *(f"fim_{role}" for role in ("pre", "suf", "mid", "pad", "rep", "sep")),
)
_MOST_ARCHITECTURES = 4096


class LlamaDriver:
    def __init__(self, bindings: str, folder: str) -> None:
        self.lib = Library(bindings, folder)
        self.devices = Devices(self.lib)
        self.folder = folder
        self.model: Any = None
        self.options = LoadOptions()

    def survey(self) -> dict[str, Any]:
        lib = self.lib
        commit = lib.text(lib.ggml_commit()) if lib.has("ggml_commit") else None
        # pip builds from a tree without git's own files, which the build takes for local changes.
        commit = commit.removesuffix("-dirty") if commit and commit != "unknown" else None
        return {"commit": commit, "architectures": self._architectures(), "devices": self.devices.descriptions()}

    def _architectures(self) -> dict[str, bool] | None:
        if not self.lib.has(ARCH_NAME):
            return None
        can_save = next((getattr(self.lib, name) for name in ARCH_SUPPORTS_SAVE if self.lib.has(name)), lambda _: True)
        names = (self.lib.text(getattr(self.lib, ARCH_NAME)(index)) for index in range(_MOST_ARCHITECTURES))
        return {name: bool(can_save(index)) for index, name in enumerate(names) if name and "unknown" not in name}

    def load(self, path: str, options: LoadOptions) -> dict[str, Any]:
        self.unload()
        self.model, self.options = self._open(path, options), options
        lib, vocab = self.lib, self.lib.llama_model_get_vocab(self.model)
        getters: dict[str, Any] = {}
        for prefix, names, owner in (
            # Those for a block's hparams abort if only the vocabulary is loaded.
            ("llama_model_", () if options.vocabulary_only else _MODEL_GETTERS, self.model),
            ("llama_vocab_", _VOCAB_GETTERS, vocab),
        ):
            getters |= {
                name.removeprefix("get_"): getattr(lib, prefix + name)(owner)
                for name in names
                if lib.has(prefix + name)
            }
        return getters

    def _open(self, path: str, options: LoadOptions) -> Any:
        params = self.lib.llama_model_default_params()
        self.devices.place(params, options.device)
        params.vocab_only = options.vocabulary_only
        if hasattr(params, "use_extra_bufts") and not options.repack:
            params.use_extra_bufts = False
        if hasattr(params, "load_mtp"):
            params.load_mtp = options.mtp
        elif options.mtp:
            raise CannotDo("this build cannot load MTP blocks")
        model = self.lib.llama_model_load_from_file(os.fsencode(path), params)
        if not model:
            raise Refused("llama_model_load_from_file failed")
        return model

    def save(self, path: str) -> None:
        self.lib.llama_model_save_to_file(self.model, os.fsencode(path))

    def tokenize(self, texts: list[str]) -> list[tuple[list[int], bytes]]:
        lib, vocab = self.lib, self.lib.llama_model_get_vocab(self.model)
        tokenized = []
        for text in texts:
            data = text.encode()
            # A space can become three byte tokens, and special tokens are added at both ends.
            ids = lib.ffi.new("int32_t[]", 4 * len(data) + 16)
            count = lib.llama_tokenize(vocab, data, len(data), ids, len(ids), True, True)
            pieces = lib.ffi.new("char[]", 256 * len(ids))
            length = lib.llama_detokenize(vocab, ids, max(count, 0), pieces, len(pieces), False, True)
            if count < 0 or length < 0:
                raise Refused(f"cannot tokenize {text!r}")
            tokenized.append((list(ids[0:count]), lib.ffi.buffer(pieces, length)[:]))
        return tokenized

    def ask_vocabulary(self, question: str, requests: list[tuple[Any, ...]]) -> list[Any]:
        answer = getattr(LoadedVocabulary(self.lib, self.model), question)
        return [answer(*request) for request in requests]

    def evaluate(self, evaluation: Evaluation) -> list[bytes]:
        return self._evaluate(evaluation)

    def write_outputs(self, passage: Passage, vocabulary: int, path: str) -> None:
        write_outputs(self.lib, self.model, passage, self.options.threads, path)

    def trace(self, evaluation: Evaluation) -> list[Stage]:
        tracer = Tracer(self.lib)
        self._evaluate(evaluation._replace(sequences=evaluation.sequences[:1]), cb_eval=tracer.callback)
        return tracer.stages

    def _evaluate(self, evaluation: Evaluation, **watching: Any) -> list[bytes]:
        with self._main_model(evaluation.main_model) as main_model:
            return evaluate(self.lib, self.model, main_model, evaluation, self.options.threads, **watching)

    def play(self, script: Script) -> list[Output]:
        with self._main_model(script.main_model) as main_model:
            return play(self.lib, self.model, main_model, script, self.options.threads)

    @contextmanager
    def _main_model(self, path: str | None) -> Iterator[Any]:
        model = self._open(path, LoadOptions(device=self.options.device)) if path else None
        try:
            yield model
        finally:
            if model:
                self.lib.llama_model_free(model)

    def unload(self) -> None:
        model, self.model = self.model, None
        if model:
            self.lib.llama_model_free(model)

    def quantize(self, source: str, out: str, mix: str, threads: int) -> None:
        quantize(self.lib, source, out, mix, threads, QuantizeOptions())

    def quantize_with(self, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None:
        # The program reads the matrix and the options, so it is the better thing to test where a build has it.
        try:
            flags = ("--allow-requantize", *options.flags())
            run_program(self.folder, "llama-quantize", *flags, source, out, mix, str(threads))
        except CannotDo:
            quantize(self.lib, source, out, mix, threads, options)

    def split(self, source: str, prefix: str, max_tensors: int) -> None:
        run_program(self.folder, "llama-gguf-split", "--split", "--split-max-tensors", str(max_tensors), source, prefix)

    def merge(self, first_shard: str, out: str) -> None:
        run_program(self.folder, "llama-gguf-split", "--merge", first_shard, out)
