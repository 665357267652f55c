"""Logits that are wrong. As a program for target files: `logits.py FAULT MODEL TOKENS OUT`."""

import sys
from array import array
from itertools import cycle

from gguf_conformance.targets.llama.driver import LlamaDriver

# Settings of the `Llama` class. Type 0 is F32, for the cache.
SETTINGS = {"rope-base": {"rope_freq_base": 5000.0}, "exact": {"type_k": 0, "type_v": 0}}


class SpoiltLlama(LlamaDriver):
    """Gives zeros for the last quarter of the positions, in the sequences with those indices in a call."""

    def __init__(self, bindings, folder, *spoilt):
        super().__init__(bindings, folder)
        self.spoilt = spoilt

    def evaluate(self, evaluation):
        outputs = enumerate(super().evaluate(evaluation))
        return [
            rows[: len(rows) * 3 // 4].ljust(len(rows), b"\0") if at in self.spoilt else rows for at, rows in outputs
        ]


class ScaledLlama(LlamaDriver):
    """Multiplies each sequence's outputs by the next of the factors, in a cycle."""

    def __init__(self, bindings, folder, *factors):
        super().__init__(bindings, folder)
        self.factors = factors

    def evaluate(self, evaluation):
        outputs = zip(cycle(self.factors), super().evaluate(evaluation))
        return [array("f", (factor * each for each in array("f", rows))).tobytes() for factor, rows in outputs]


def main(fault, model, tokens, out):
    from llama_cpp import Llama

    ids = [int(token) for token in tokens.split(",")]
    llama = Llama(model, n_ctx=256, logits_all=True, verbose=False, **SETTINGS.get(fault, {}))
    llama.eval(ids)
    logits = llama.scores[: len(ids)]
    (logits[-1] if fault == "last-row" else logits).astype("<f4").tofile(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
