"""Llama as an embedding model."""

from collections.abc import Iterator

from .. import ModelView, Run, Slot, architecture
from .. import keys as k
from .. import variants as v
from .llama import llama


@architecture(
    "llama-embed",
    keys=[k.RMS_EPSILON, k.STATED_VOCAB_SIZE, k.FULL_ROPE],
    variants=[v.MOE, v.LONGROPE, v.LONGROPE_SHORT],
    run=Run(gives="embeddings", fed="whole"),
    unread=("output.*",),
)
def llama_embed(model: ModelView) -> Iterator[Slot]:
    return llama(model)
