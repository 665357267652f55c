"""Which tensors and hparams of an architecture move no output of the reference past the tolerance, in any case.

A target could get those wrong and pass. `python -m tests.support.sensitivity ARCH...` prints the ones that have no
reason in unmoved.toml.
"""

import sys
import tempfile
import tomllib
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import numpy as np

from gguf_conformance.architectures import KeyFault, ModelView
from gguf_conformance.architectures.inventory import slots
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.architectures.view import StoredProvider
from gguf_conformance.container import Value, open_model
from gguf_conformance.generators.models import main_model_of, write_model
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.reference.forward import NoReference
from gguf_conformance.reference.forward.compute import Reference
from gguf_conformance.suites.expected.models import comparable
from gguf_conformance.suites.expected.tolerance import tolerance_for
from gguf_conformance.suites.observe import TOKEN_IDS, steps_for
from gguf_conformance.suites.probes import probes_for


class Case:
    """A tiny model as suite `forward` runs it, on its first probe."""

    def __init__(self, recipe, folder):
        write_model(comparable(recipe, rounds=False), path := folder / "model.gguf")
        self.model, self.main_model = open_model(path), None
        view = view_of(self.model)
        if main := main_model_of(recipe, view):
            write_model(main, folder / "main.gguf")
            self.main_model = open_model(folder / "main.gguf")
        probes, beside = probes_for(view.vocab, recipe.id)[:1], self.main_model and self.main_model.path
        calls = steps_for(view, probes, True, beside, recipe.variant.cannot_run).calls
        self.evaluations = [evaluation for name, (_, evaluation) in calls.items() if name != TOKEN_IDS]
        self.tolerance, self.view = tolerance_for(self.model, view), view_of(self.model)
        self.outputs = self.compute(self.view)

    def compute(self, view):
        reference = Reference(self.model, view)
        return [
            (reference.draft if each.draft else reference.main)(each.sequences, self.main_model).outputs
            for each in self.evaluations
        ]

    def moves(self, view):
        """A size that no longer fits the tensors counts as a move."""
        try:
            with np.errstate(all="ignore"):
                changed = [[each.astype("f").tobytes() for each in outputs] for outputs in self.compute(view)]
        except (KeyFault, NoReference, ValueError, IndexError, ZeroDivisionError):
            return True
        return any(
            self.tolerance.error(*pair) > self.tolerance.nmse for pair in zip(self.outputs, changed, strict=True)
        )

    def tensors(self):
        """By their name without the block. Those of an MTP block start with `mtp:`."""
        groups = defaultdict(list)
        for slot in slots(view_of(self.model)):
            if slot.loaded and slot.name in self.model.tensors:
                groups[("mtp:" if slot.mtp else "") + slot.local_name].append(self.model.tensors[slot.name])
        return groups

    def tensors_move(self, tensors):
        original = self.model.path.read_bytes()
        changed = bytearray(original)
        for tensor in tensors:
            kind = {"F32": "<f4", "F16": "<f2", "I32": "<i4", "I64": "<i8"}[tensor.type_name]
            values = np.frombuffer(changed, kind, tensor.element_count, tensor.start)
            values[:] = np.roll(values, 1) * (1 if tensor.type_name.startswith("I") else 1.5)
        self.model.path.write_bytes(changed)
        try:
            return self.moves(self.view)
        finally:
            self.model.path.write_bytes(original)

    def hparams(self):
        """Those that the pass asked for and the file has."""
        names = {key.name: self.view.full_name(key) for key in self.view.consulted if key.prefixed}
        return {name: full for name, full in names.items() if full in self.model.metadata}

    def hparam_moves(self, full_name):
        """If it is left out, as by a loader that ignores it, or else if it has another value."""
        metadata, shapes = self.model.metadata, {name: each.shape for name, each in self.model.tensors.items()}
        stored = metadata[full_name]
        files = [metadata | {full_name: Value(stored.type, data, stored.item_type)} for data in _others(stored.data)]
        if not self.view.architecture.keys[full_name.partition(".")[2]].required:
            files.insert(0, {name: value for name, value in metadata.items() if name != full_name})
        return any(self.moves(ModelView(self.view.architecture, StoredProvider(each, shapes))) for each in files)


def _others(data):
    if isinstance(data, tuple):
        return list(zip(*map(_others, data), strict=False))
    if isinstance(data, bool):
        return [not data]
    if isinstance(data, int):
        return [data + 1, data // 2]
    return [data * 1.5 or 0.5] if isinstance(data, float) else []


def unmoved(architecture, folder):
    seen, moved = set(), set()
    for recipe in recipes_of(architecture).values():
        if recipe.variant.tensor_type != "F32" or recipe.variant.cannot_run:
            continue
        case = Case(recipe, folder)
        if not case.evaluations:
            continue
        for subjects, moves in ((case.tensors(), case.tensors_move), (case.hparams(), case.hparam_moves)):
            seen |= subjects.keys()
            moved |= {name for name, each in subjects.items() if name not in moved and moves(each)}
    return sorted(seen - moved)


@cache
def reasons():
    """Each has `architectures` and `subjects`, as globs, and the `reason`."""
    return tomllib.loads(Path(__file__).with_name("unmoved.toml").read_text("utf-8"))["unmoved"]


def listed(architecture):
    """The globs over an architecture's subjects, each with whether it is listed for that very name."""
    entries = (each for each in reasons() if any(fnmatchcase(architecture, glob) for glob in each["architectures"]))
    return {glob: architecture in each["architectures"] for each in entries for glob in each["subjects"]}


def unexplained_and_stale(architecture, folder):
    found, globs = unmoved(architecture, folder), listed(architecture)
    unexplained = [name for name in found if not any(fnmatchcase(name, glob) for glob in globs)]
    return unexplained, [glob for glob, own in globs.items() if own and not any(fnmatchcase(n, glob) for n in found)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:]:
            print(
                name, "has no reason for {}; listed needlessly: {}".format(*unexplained_and_stale(name, Path(scratch)))
            )
