"""Tiny models beside the GGUF that they came from."""

import numpy as np

from gguf_conformance import check
from gguf_conformance.compare.source.judge import judge_against
from gguf_conformance.compare.source.limits import allowance
from gguf_conformance.compare.source.sources import SourceGguf
from gguf_conformance.compare.source.values import measure
from gguf_conformance.container import TENSOR_TYPES, Tensor, open_model
from gguf_conformance.reference.convert.weights import Weights
from gguf_conformance.reference.quantize.dequantize import dequantize
from gguf_conformance.reference.quantize.encode import ENCODERS
from gguf_conformance.reports import Severity
from tests.support.drafts import Draft, rewrite


def weights(draft, name):
    tensor = draft.tensors[name]
    return dequantize(draft.data(name), tensor.type.name).reshape(tensor.shape[::-1])


def holding(draft, name, array, stored="F32", data=None):
    data = data or ENCODERS[stored](array.astype(np.float32))
    return draft.with_tensor(Tensor(name, array.shape[::-1], TENSOR_TYPES[stored], lambda: [data]))


def quantized(draft, stored):
    for name, tensor in list(draft.tensors.items()):
        if len(tensor.shape) > 1 and tensor.shape[0] % TENSOR_TYPES[stored].block_size == 0:
            draft = holding(draft, name, weights(draft, name), stored)
    return draft


class Pair:
    def __init__(self, folder):
        self.model, self.parent = folder / "model.gguf", folder / "parent.gguf"

    def check(self, model, parent):
        return check(rewrite(model, self.model), source=rewrite(parent, self.parent))

    def of_source(self, model, parent):
        """The subjects of the source rules' errors and warnings. None of those rules may be blocked."""
        source, opened = SourceGguf(rewrite(parent, self.parent)), open_model(rewrite(model, self.model))
        judgement = judge_against(source, opened, reads_data=True, vocabulary=False)
        assert not judgement.blocked, judgement.blocked
        findings = (each for each in judgement.findings if each.severity is not Severity.INFO)
        return {each.rule: [item.subject for item in each.items] for each in findings}

    def measure(self, rows, original, stored, data=None):
        [tensor] = open_model(rewrite(holding(Draft({}, {}), "w", rows, stored, data), self.model)).tensors.values()
        expected = Weights(original.shape, lambda start, stop: original[start:stop].astype(np.float32))
        return measure(tensor, tensor.type, expected, allowance(stored))
