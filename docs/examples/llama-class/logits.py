"""A `logits` command on llama-cpp-python's own `Llama` class: `logits.py MODEL TOKENS OUT`."""

import sys

from llama_cpp import Llama

model, tokens, out = sys.argv[1:]
ids = [int(token) for token in tokens.split(",")]
llama = Llama(model, n_ctx=256, logits_all=True, verbose=False)
llama.eval(ids)
llama.scores[: len(ids)].astype("<f4").tofile(out)
