"""Which findings an edit adds to those that its input already had."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gguf_conformance.reports import Finding, Item, Severity
from gguf_conformance.reports.display import listed, show

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name, architectures
from ..container import FormatError, Model, open_model
from ..errors import ConformanceError
from ..rules import container, downloads, naming, shards
from ..rules.companions import role_of
from ..rules.judge import judge
from ..rules.judgement import Judgement
from ..rules.rendering import Renderer, render_template
from ..rules.rule import Problem
from ..rules.unreadable import judge_unreadable
from .near import did_you_mean

# Without these, a copy would lack some of the weights, or would hide that they are wrong.
_NEEDED_FOR_A_COPY = (
    shards.all_shards_are_present,
    shards.shards_are_not_concatenated,
    container.tensor_types_are_known,
    replace(container.shapes_are_storable, function=container.sizeless_shapes),
    container.data_is_whole,
    downloads.holds_one_copy,
)
# The writer lays the tensors out anew, and names the shards, so these are never the result's.
_OF_LAYOUT = (container.tensors_are_contiguous, downloads.ends_with_its_tensors, downloads.shards_end_in_lower_case)
_NOT_THE_RESULTS = {each.id for each in (*_OF_LAYOUT, downloads.holds_one_copy, shards.shards_are_not_concatenated)}


@dataclass(frozen=True)
class Consequences:
    # Errors and warnings.
    added: Sequence[Finding] = ()
    # The errors that the input had too, in the open or behind one that the edit mends.
    remaining: Sequence[Finding] = ()


def open_editable(path: Path) -> Model:
    """A model whose every tensor can be copied. Its other faults may be what the user has come to mend."""
    try:
        model = open_model(path)
        faults = Judgement().run(_NEEDED_FOR_A_COPY, model).findings
        if not faults:
            return model
    except FormatError as error:
        faults = judge_unreadable(error).findings
    raise ConformanceError(f"{path}: {faults[0].message} ({listed([item.subject for item in faults[0].items], 3)})")


def caveats(model: Model, after: Model) -> Iterator[str]:
    """What was not judged, and what the copy no longer shows."""
    if _is_unknown(after):
        yield "the architecture is not known, so the hparams, tensors and vocabulary were not judged"
    if Judgement().run([container.tensors_are_contiguous], model).findings:
        yield "the input's tensors had gaps or overlaps; each was copied from where the header says that it is"
    if downloads.ends_with_its_tensors(model):
        yield "the data after the input's last tensor is not copied"


def consequences(before: Model, after: Model, subjects: Collection[str]) -> Consequences:
    """`subjects` are what the edit named. The input is judged only if the result has findings."""
    as_vocabulary = not before.tensors
    # Rendering takes a process, and only these keys bear on what it gives.
    changed = (
        name
        for name in {*before.metadata, *after.metadata}
        if before.metadata.get(name) is not after.metadata.get(name)
    )
    render = render_template if any(name.startswith(("tokenizer.", ARCHITECTURE_KEY)) for name in changed) else None
    now = _judge(after, as_vocabulary, render).findings
    if not any(each.rule.startswith(naming.architecture_is_named.id) for each in now):
        now += naming.architecture_is_named.report(_lost_architecture(before, after))
    if not now:
        return Consequences()
    earlier = _judge(before, as_vocabulary, render)
    had = {(finding.rule, item.subject): item for finding in earlier.findings for item in finding.items}
    has = {(finding.rule, item.subject) for finding in now for item in finding.items}
    errors = {finding.rule for finding in earlier.findings if finding.severity is Severity.ERROR}
    mended = {rule for rule, subject in had.keys() - has if rule in errors}

    def was_hidden(rule: str) -> bool:
        """A faulty key blocks the rules that need it, and hides the faults of the keys that depend on it."""
        behind_a_key = rule.startswith("keys.") and any(each.startswith("keys.") for each in mended)
        return bool(mended) and (rule in earlier.blocked or behind_a_key)

    def is_old(rule: str, item: Item) -> bool:
        old = had.get((rule, item.subject))
        if item.subject in subjects:
            return old is not None and old.actual == item.actual
        return old is not None or was_hidden(rule)

    added, remaining = [], []
    for finding in now:
        if new := tuple(item for item in finding.items if not is_old(finding.rule, item)):
            added.append(replace(finding, items=new))
        old = tuple(item for item in finding.items if is_old(finding.rule, item))
        if old and finding.severity is Severity.ERROR:
            remaining.append(replace(finding, items=old))
    return Consequences(added, remaining)


def _is_unknown(model: Model) -> bool:
    return role_of(model) == "model" and architecture_name(model) not in architectures()


def _lost_architecture(before: Model, after: Model) -> Iterator[Problem]:
    """`check` cannot tell an unknown name from a fork's. Where it replaces a known one, llama.cpp stops loading."""
    if _is_unknown(after) and not _is_unknown(before) and (name := architecture_name(after)):
        message = f"not an architecture that llama.cpp loads{did_you_mean(name, architectures())}"
        yield Problem(ARCHITECTURE_KEY, "a known name", name, message)


def _judge(model: Model, as_vocabulary: bool, render: Renderer | None) -> Judgement:
    judgement = judge(model, as_vocabulary=as_vocabulary, render=render)
    kept = (each for each in judgement.findings if each.severity is not Severity.INFO)
    return replace(judgement, findings=[each for each in kept if each.rule not in _NOT_THE_RESULTS])


def in_words(finding: Finding) -> str:
    first = finding.items[0]
    values = f" (expected {show(first.expected)}, got {show(first.actual)})" if first.has_values else ""
    others = f" and {len(finding.items) - 1} more" if len(finding.items) > 1 else ""
    return f"{finding.rule}: {first.subject}{values}{others}: {finding.message}"
