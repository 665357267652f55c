"""Files of a few tensors, and what the rules about data say of them."""

import numpy as np

from gguf_conformance.container import TENSOR_TYPES, Tensor, open_model
from gguf_conformance.container.floats import FLOAT_FIELDS
from gguf_conformance.container.scan import scan
from gguf_conformance.reference.quantize.encode import ENCODERS
from gguf_conformance.rules import holes, values
from gguf_conformance.rules.data import Data
from gguf_conformance.rules.judgement import Judgement
from gguf_conformance.rules.rule import rules_of
from gguf_conformance.rules.subject import Subject
from tests.support.drafts import Draft, rewrite, text


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, shape).astype(np.float32)


def stored(name, weights, type_name="F32", data=None):
    data = ENCODERS[type_name](weights.ravel()) if data is None else data
    return Tensor(name, weights.shape[::-1], TENSOR_TYPES[type_name], lambda: [data])


def noise(name, shape, type_name):
    """Random codes, with modest numbers in every field that holds one."""
    stored_as, (form, offset, factors) = TENSOR_TYPES[type_name], FLOAT_FIELDS[type_name]
    count = stored_as.byte_count(shape) // stored_as.block_bytes
    blocks = np.random.default_rng(1).integers(1, 256, (count, stored_as.block_bytes), np.uint8)
    for at in range(4 if type_name == "IQ1_M" else len(factors)):
        blocks[:, offset + (at + 1) * form.width - 1] = 0x11
    return Tensor(name, shape, stored_as, lambda: [blocks.tobytes()])


def file_of(path, *tensors, architecture="llama"):
    return rewrite(Draft({"general.architecture": text(architecture)}, {}).with_tensor(*tensors), path)


def overwrite(path, start, data):
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(data)


def start_of(path, name):
    return open_model(path).tensors[name].start


def data_findings(path):
    model = open_model(path)
    data = Data(Subject(model), scan(model.files[0], hashing=False).tensors)
    return Judgement().run(rules_of(values, holes), data).findings


def named(findings):
    return [(finding.rule, *(item.subject for item in finding.items)) for finding in findings]
