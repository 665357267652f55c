"""Every rule about a file."""

from . import (
    adapters,
    certificates,
    chat,
    container,
    downloads,
    fit,
    graph,
    holes,
    hparams,
    imatrices,
    keys,
    labels,
    ladder,
    like_blocks,
    naming,
    pooling,
    projectors,
    shards,
    spec,
    special_tokens,
    stores,
    template_engine,
    tensor_types,
    tensors,
    tokenizer,
    turns,
    unreadable,
    values,
)
from .rule import by_id, rules_of

FILE_RULES = by_id(
    rules_of(
        *(unreadable, container, shards, downloads, spec, stores, certificates),
        *(naming, keys, hparams, tensors, tensor_types, like_blocks, graph, pooling, labels, values, holes),
        *(tokenizer, special_tokens, chat, turns, template_engine),
        *(adapters, projectors, imatrices, fit, ladder),
    )
)
