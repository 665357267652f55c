"""Quantizers and splitters with a fault. They run in the worker, like any driver."""

import os
from dataclasses import replace
from pathlib import Path

import cffi
import numpy as np

from gguf_conformance.container import open_model
from gguf_conformance.reference.quantize.dequantize import dequantize
from gguf_conformance.reference.quantize.encode import ENCODERS
from gguf_conformance.reports import TargetInfo
from gguf_conformance.targets.driver import Refused
from gguf_conformance.targets.llama.driver import LlamaDriver
from gguf_conformance.targets.reference import ReferenceDriver
from gguf_conformance.targets.target import Target
from tests.support.drafts import Draft, bit_flipped, held, u32, zeros

# A matrix of a plain model whose rows are whole blocks of 32.
VICTIM = "blk.0.attn_output.weight"
NORM = "output_norm.weight"


def weights_of(tensor):
    return dequantize(b"".join(tensor.chunks()), tensor.type.name)


def spoil(draft, fault):
    victim = draft.tensors[VICTIM]
    data = b"".join(victim.chunks())
    if fault == "crash":
        os.abort()
    return {
        "type": lambda: draft.with_tensor(zeros(victim.name, victim.shape, "Q8_0")),
        "lost": lambda: draft.without(victim.name),
        "block": lambda: draft.with_tensor(
            held(victim, bytes(victim.type.block_bytes) + data[victim.type.block_bytes :])
        ),
        "scaled": lambda: draft.with_tensor(held(victim, ENCODERS[victim.type.name](weights_of(victim) * 1.03))),
        "norm": lambda: bit_flipped(draft, NORM),
        "licence": lambda: draft.keys({"general.license": None}),
        "template": lambda: draft.keys({"tokenizer.chat_template": None}),
        "label": lambda: draft.keys({"general.file_type": u32(1)}),
    }[fault]()


def misread(options, fault, path):
    if fault == "no matrix":
        return options._replace(imatrix=None)
    if fault == "base type is no override":
        return options._replace(tensor_types=tuple(each for each in options.tensor_types if each[1] != "Q4_K"))
    assert fault == "unreached experts count for nothing"
    matrix = Draft.read(Path(options.imatrix))
    for name in [each for each in matrix.tensors if each.endswith(".counts")]:
        matrix = matrix.with_data(name, np.maximum(weights_of(matrix.tensors[name]), 1).tobytes())
    return options._replace(imatrix=str(matrix.write(path)))


class FaultyTools(ReferenceDriver):
    def __init__(self, step, fault):
        self.step, self.fault = step, fault

    def _after(self, step, path):
        if step == self.step:
            spoil(Draft.read(Path(path)), self.fault).write(Path(path))

    def quantize(self, source, out, mix, threads):
        super().quantize(source, out, mix, threads)
        self._after("quantize", out)

    def quantize_with(self, source, out, mix, threads, options):
        if self.step == "options":
            options = misread(options, self.fault, Path(out).with_name("misread.gguf"))
        super().quantize_with(source, out, mix, threads, options)

    def split(self, source, prefix, max_tensors):
        whole = Draft.read(Path(source)).write(Path(prefix).with_name("copy.gguf"))
        self._after("split", whole)
        super().split(str(whole), prefix, max_tensors)

    def merge(self, first_shard, out):
        super().merge(first_shard, out)
        self._after("merge", out)


class FaultyShardLoader(LlamaDriver):
    """Refuses a first shard with no tensors, and mixes up its outputs with any other shards."""

    def load(self, path, options):
        files = open_model(Path(path)).files
        if not files[0].tensors:
            raise Refused("no tensors")
        self.is_sharded = len(files) > 1
        return super().load(path, options)

    def evaluate(self, evaluation):
        return super().evaluate(evaluation)[:: -1 if self.is_sharded else 1]


class RebuiltEncoders(ReferenceDriver):
    """Encodes with another compilation of ggml-quants.c."""

    def __init__(self, library):
        self.library = library

    def quantize_with(self, source, out, mix, threads, options):
        super().quantize_with(source, out, mix, threads, options)
        original, draft, activations = Draft.read(Path(source)), Draft.read(Path(out)), dict(options.activations)
        for tensor in [each for each in draft.tensors.values() if each.type.is_quantized]:
            name, ffi = f"quantize_{tensor.type.name.lower().replace('_k', '_K')}", cffi.FFI()
            ffi.cdef(f"size_t {name}(void *, void *, int64_t, int64_t, void *);")
            ffi.cdef("void iq2xs_init_impl(int); void iq3xs_init_impl(int);")
            weights = np.ascontiguousarray(weights_of(original.tensors[tensor.name]))
            data = np.zeros(tensor.type.byte_count(tensor.shape), np.uint8)
            library = ffi.dlopen(self.library, ffi.RTLD_LAZY)
            if tensor.type.name.startswith("IQ2"):
                library.iq2xs_init_impl(tensor.type.id)
            if tensor.type.name.startswith("IQ3"):
                library.iq3xs_init_impl(512 if tensor.type.name == "IQ3_S" else 256)
            width, rows = tensor.shape[:2]
            experts = weights.reshape(-1, rows * width)
            for number, (own, encoded) in enumerate(zip(experts, data.reshape(len(experts), -1), strict=True)):
                columns = activations.get(tensor.name, b"")[4 * number * width :]
                given = ffi.from_buffer(columns) if columns else ffi.NULL
                getattr(library, name)(ffi.from_buffer(own), ffi.from_buffer(encoded), rows, width, given)
            draft = draft.with_tensor(held(tensor, bytes(data)))
        draft.write(Path(out))


def target_of(driver, *arguments, base=None):
    info, name = TargetInfo(name="faulty", version="1"), f"{__name__}:{driver.__name__}"
    return replace(base, info=info, driver=name) if base else Target(info, name, arguments)
