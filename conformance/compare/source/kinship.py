"""Whether a source may lend a model its keys and tensors: it must be the same model, and sound."""

import re
from collections.abc import Iterable
from contextlib import suppress

from gguf_conformance.reports import Severity

from ...architectures import keys as k
from ...container import Model
from ...container.edits import PutTensor
from ...container.scan import scan
from ...rules.judge import judge
from ...rules.mend import Unmendable
from ...rules.rendering import render_template
from .derivation import Derivation


def is_the_same_model(derived: Derivation) -> bool:
    """By the weights, since any key may be what is wrong. A fine-tune or a pruned model is another model."""
    stored, source = derived.subject.model.tensors, derived.source
    different = [each for each in derived.measures if each.is_different]
    misfits = [name for name in derived.expected if name in stored and not derived.fits(name)]
    # One tensor may have been scaled or noised by accident.
    if sum(each.looks_retrained for each in different) > 1 or len(misfits) > 1:
        return False
    if any(each.blames_source for each in different) or source.tail.losses:
        return False
    tokens = derived.subject.view.vocab
    if tokens != derived.token_count and any(stored[name].shape[-1] == tokens for name in misfits):
        return False
    # Norms and biases may be alike in unrelated models.
    matrices = [each for each in derived.measures if derived.expected[each.name].height > 1]
    if 2 * sum(each.is_different for each in matrices) >= len(matrices):
        return False
    return _blocks(stored) <= _blocks(source.tensors)


def is_pruned(model: Model, derived: Derivation) -> bool:
    """Its own count of blocks says that it never had the source's last ones."""
    count = model.metadata.get(derived.source.view.full_name(k.BLOCK_COUNT))
    lost = _blocks(derived.expected) - _blocks(model.tensors)
    return count is not None and isinstance(count.data, int) and any(block >= count.data for block in lost)


def _blocks(names: Iterable[str]) -> set[int]:
    return {int(match[1]) for name in names if (match := re.match(r"blk\.([0-9]{1,9})\.", name))}


def doubts_about(parent: Model) -> set[str] | None:
    """What a GGUF source's own warnings are about, or would mend. None if it has an error."""
    scans = {name: each for file in parent.files for name, each in scan(file, hashing=False).tensors.items()}
    judgement = judge(parent, scans=scans, render=render_template)
    if any(each.severity is Severity.ERROR for each in judgement.findings):
        return None
    # That llama.cpp lacks a graph for a model is no fault of the model.
    warnings = (
        each for each in judgement.findings if each.severity is Severity.WARNING and each.rule != "graph.unsupported"
    )
    doubts = {item.subject.partition("[")[0] for each in warnings for item in each.items}
    for offer in judgement.offers:
        with suppress(Unmendable):
            doubts |= {edit.name for edit in offer.mend.make() if not isinstance(edit, PutTensor)}
    return doubts
