"""What each kind of difference between two models means. A is the original; B is the copy."""

from collections.abc import Iterator
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..container import Model
from ..rules.rule import Problem, rule
from .metadata import Change, Kind
from .tensors import TensorPair


@dataclass(frozen=True)
class Differences:
    a: Model
    b: Model
    changes: list[Change]
    pairs: list[TensorPair]
    # Tensors that the program which wrote B was told not to load.
    skipped: frozenset[str]

    def of(self, kind: Kind) -> Iterator[Change]:
        return (change for change in self.changes if change.kind is kind)


def _lost_or_changed(found: Differences, kind: Kind, noun: str) -> Iterator[Problem]:
    for change in found.of(kind):
        yield change.problem(f"{noun} {'lost' if change.is_loss else 'changed'}")


@rule("diff.hparam-lost", Severity.ERROR)
def hparams_are_kept(found: Differences) -> Iterator[Problem]:
    """An hparam that is not at its default is kept."""
    message = "hparams lost, so the loader refuses the file or takes a default"
    return (change.problem(message) for change in found.of(Kind.HPARAM) if change.is_loss)


@rule("diff.hparam-changed", Severity.ERROR)
def hparams_are_unchanged(found: Differences) -> Iterator[Problem]:
    """Each hparam has the same effective value.

    Effective values are those that the loader ends up with, after defaults and other spellings.
    """
    return (change.problem("hparams changed") for change in found.of(Kind.HPARAM) if not change.is_loss)


@rule("diff.tensor-lost", Severity.ERROR)
def tensors_are_kept(found: Differences) -> Iterator[Problem]:
    """Every tensor of A is in B."""
    lost = (pair for pair in found.pairs if pair.after is None and pair.name not in found.skipped)
    return (pair.problem("tensors lost") for pair in lost)


@rule("diff.tensor-added", Severity.ERROR)
def no_tensors_are_added(found: Differences) -> Iterator[Problem]:
    """Every tensor of B is in A."""
    return (pair.problem("tensors added") for pair in found.pairs if pair.before is None)


@rule("diff.tensor-changed", Severity.ERROR)
def tensors_are_unchanged(found: Differences) -> Iterator[Problem]:
    """Each tensor has the same type, shape and SHA-256. An item's `kind` says which of them differ."""
    return (pair.problem(f"tensor {pair.changes} changed") for pair in found.pairs if pair.changes)


@rule("diff.vocabulary", Severity.ERROR)
def tokenizer_is_unchanged(found: Differences) -> Iterator[Problem]:
    """The tokens, their scores and types, the merges, the special tokens and the tokenizer's settings are the same.

    `general.name` counts where it changes tokenization, as "phi-3" in it does.
    """
    return _lost_or_changed(found, Kind.VOCABULARY, "tokenizer keys")


@rule("diff.chat-template", Severity.ERROR)
def chat_templates_are_unchanged(found: Differences) -> Iterator[Problem]:
    """The chat templates are the same."""
    return _lost_or_changed(found, Kind.CHAT_TEMPLATE, "chat template")


@rule("diff.mtp-skipped", Severity.WARNING)
def skipped_tensors_are_noted(found: Differences) -> Iterator[Problem]:
    """A model saved with MTP loading off has no MTP tensors, and can no longer draft."""
    skipped = (pair for pair in found.pairs if pair.after is None and pair.name in found.skipped)
    return (pair.problem("MTP tensors were not loaded, and so not saved") for pair in skipped)


@rule("diff.metadata", Severity.WARNING)
def description_is_unchanged(found: Differences) -> Iterator[Problem]:
    """Descriptive keys, such as the name, the licence and `general.file_type`, are kept."""
    return _lost_or_changed(found, Kind.DESCRIPTION, "descriptive keys")


@rule("diff.unknown-keys", Severity.WARNING)
def added_keys_are_understood(found: Differences) -> Iterator[Problem]:
    """Keys that only B has can be told from defaults, which takes a known architecture and sound keys."""
    message = "keys added; their defaults are not known for this model, so they may or may not change it"
    return (change.problem(message) for change in found.of(Kind.UNKNOWN_MEANING))


@rule("diff.undeclared-key", Severity.WARNING)
def undeclared_keys_are_unchanged(found: Differences) -> Iterator[Problem]:
    """A key of the model that no declaration of any architecture has is the same in both.

    A later llama.cpp or a fork may read it. Declare it in a plugin to have it compared by meaning.
    """
    for change in found.of(Kind.UNDECLARED):
        how = "lost" if change.is_loss else "changed" if change.before else "added"
        yield change.problem(f"keys {how} that the suite does not know, so the model may or may not be the same")


@rule("diff.encoding", Severity.INFO)
def encoding_is_noted(found: Differences) -> Iterator[Problem]:
    """The files differ in ways that change nothing.

    Such are order, alignment, sharding, a default written out, a scalar for a uniform array, another spelling of a key,
    and a key that another architecture reads and this one never does.
    """
    a, b, changes = found.a, found.b, list(found.of(Kind.ENCODING))
    aspects = {
        "version": (a.files[0].version, b.files[0].version),
        "byte order": (a.files[0].byte_order, b.files[0].byte_order),
        "alignment": (a.files[0].alignment, b.files[0].alignment),
        "shards": (len(a.files), len(b.files)),
    }
    notes: list[tuple[str, str, object, object]] = [
        (name, f"{name} {left} to {right}", left, right) for name, (left, right) in aspects.items() if left != right
    ]
    if changes:
        notes.insert(
            0, ("keys", f"{len(changes)} keys at defaults, unread or respelled", len(a.metadata), len(b.metadata))
        )
    for name, left, right in (("key order", a.metadata, b.metadata), ("tensor order", a.tensors, b.tensors)):
        if [each for each in left if each in right] != [each for each in right if each in left]:
            notes.append((name, name, None, None))
    message = "encoding only: " + ", ".join(text for _, text, _, _ in notes)
    return (Problem(name, left, right, message) for name, _, left, right in notes)
