"""Every rule about a file."""

from . import (
    adapters,
    certificates,
    chat,
    container,
    downloads,
    fit,
    hparams,
    imatrices,
    keys,
    labels,
    naming,
    projectors,
    shards,
    spec,
    stores,
    tensors,
    tokenizer,
    unreadable,
    values,
)
from .rule import by_id, rules_of

FILE_RULES = by_id(
    rules_of(
        *(unreadable, container, shards, downloads, spec, stores, certificates),
        *(naming, keys, hparams, tensors, labels, values, tokenizer, chat),
        *(adapters, projectors, imatrices, fit),
    )
)
