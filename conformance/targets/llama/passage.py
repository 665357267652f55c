"""Run a loaded model on a chunk of a text. This runs in the worker."""

from typing import Any

from ..driver import Passage
from .context import Context
from .library import Library

# llama.cpp holds the logits of a whole batch, which for 262,144 tokens are a megabyte for each position.
_BATCH_SIZE = 128


def write_outputs(lib: Library, model: Any, passage: Passage, threads: int, path: str) -> None:
    tokens, first, length = list(passage.tokens), passage.first, len(passage.tokens)
    embeds = passage.gives == "embeddings"
    # An encoder takes all of its text at once.
    size = length if embeds or passage.process == "encode-decode" else _BATCH_SIZE
    settings = {"n_ctx": length, "n_batch": size, "n_ubatch": size, "embeddings": embeds}
    with Context(lib, model, threads, **settings) as context, open(path, "wb") as out:
        if passage.process == "encode-decode":
            context.feed(tokens[: first + 1], encode=True)
            tokens[first] = max(lib.llama_model_decoder_start_token(model), 0)
        else:
            for start in range(0, first, size):
                context.feed_prompt(tokens[start : min(start + size, first)])
        step = length if embeds else _BATCH_SIZE
        for start in range(first, length, step):
            batch = tokens[start : start + step]
            context.feed(batch, encode=passage.process == "encode")
            out.writelines(context.rows(len(batch), passage.gives))
