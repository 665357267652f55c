"""Savers that are wrong, or right in an unusual way. They run in the worker, like any driver."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

from gguf_conformance.architectures.key import Form
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.container import open_model, resave
from gguf_conformance.reports import TargetInfo
from gguf_conformance.targets.llama.driver import LlamaDriver
from gguf_conformance.targets.reference import ReferenceDriver
from gguf_conformance.targets.target import Target
from tests.support.drafts import Draft, bit_flipped, u32


def rewritten(draft, path):
    """The same model in another order and alignment, with defaults written out and uniform arrays collapsed."""
    view, changes = view_of(open_model(path)), {"general.alignment": u32(128)}
    for key in view.architecture.keys.values():
        name = view.full_name(key)
        # Where only its absence has the default meaning, there is no value to write.
        if not view.reads(key) or key.spells or view[key] is None:
            continue
        value = draft.metadata.get(name)
        # Where the loader rewrites a value, the effective one is not what a file would hold.
        if value is None and key.meaning is None and (key.choices is None or view[key] in key.choices):
            changes[name] = key.encode(view[key])
        elif value and value.item_type is not None and key.form is Form.REPEATED and len(set(value.data)) == 1:
            changes[name] = key.encode(view[key][0])
    draft = draft.keys(changes)
    return Draft(dict(reversed(draft.metadata.items())), dict(reversed(draft.tensors.items())))


def misbehave(fault, argument, source, path):
    """Save `source` to `path`, with a fault."""
    draft = Draft.read(source)
    if fault == "hang":
        time.sleep(600)
    elif fault == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif fault == "truncate":
        path.write_bytes(source.read_bytes()[:argument])
    elif fault != "write-nothing":
        alter = {
            "keys": draft.keys,
            "drop-tensor": draft.without,
            "flip-bit": lambda name: bit_flipped(draft, name),
            "rewrite": lambda _: rewritten(draft, source),
        }[fault]
        alter(argument).write(path)


class FaultyReference(ReferenceDriver):
    def __init__(self, fault, argument, only):
        self.fault, self.argument, self.only = fault, argument, only

    def save(self, path):
        if self.only in (None, self.model.metadata["general.architecture"].data):
            misbehave(self.fault, self.argument, self.model.path, Path(path))
        else:
            resave(self.model, Path(path))


class FaultyLlama(LlamaDriver):
    """Real llama.cpp loads and runs; the saver is ours."""

    def __init__(self, bindings, folder, fault, argument):
        super().__init__(bindings, folder)
        self.fault, self.argument = fault, argument

    def load(self, path, options):
        self.source = Path(path)
        return super().load(path, options)

    def save(self, path):
        misbehave(self.fault, self.argument, self.source, Path(path))


class MisreportingLlama(LlamaDriver):
    def __init__(self, bindings, folder, getters, output):
        super().__init__(bindings, folder)
        self.getters, self.output = getters, output

    def load(self, path, options):
        return super().load(path, options) | self.getters

    def evaluate(self, evaluation):
        if self.output == "crash":
            os.abort()
        return [self.output or rows for rows in super().evaluate(evaluation)]


def faulty(fault, argument=None, only=None, architectures=None):
    info = TargetInfo(name="faulty", version="1")
    return Target(info, f"{__name__}:FaultyReference", (fault, argument, only), architectures)


def wrapping(llama, driver, *arguments):
    info = TargetInfo(name="wrapped", version="1")
    return replace(llama, info=info, driver=f"{__name__}:{driver}", arguments=(*llama.arguments, *arguments))


class PatchedLlama(LlamaDriver):
    """Real llama.cpp, with a change to the file that its saver writes."""

    def __init__(self, bindings, folder, *patches):
        super().__init__(bindings, folder)
        self.patches = patches

    def load(self, path, options):
        self.source = Path(path)
        return super().load(path, options)

    def save(self, path):
        super().save(path)
        saved = Draft.read(Path(path))
        for patch, argument in self.patches:
            saved = _PATCHES[patch](saved, Draft.read(self.source), argument)
        saved.write(Path(path).with_suffix(".patched")).replace(path)


def _ending(draft, suffixes):
    return [name for name in draft.metadata if name.endswith(suffixes)]


def _lengthened(draft, name):
    value = draft.metadata.get(name)
    return draft.keys({name: replace(value, data=(*value.plain(), False))}) if value else draft


_PATCHES = {
    "keep": lambda saved, source, ends: saved.keys({name: source.metadata[name] for name in _ending(source, ends)}),
    "lengthen": lambda saved, _, name: _lengthened(saved, name),
    "drop": lambda saved, _, ends: saved.keys(dict.fromkeys(_ending(saved, ends))),
    "keys": lambda saved, _, changes: saved.keys(changes),
    "zero": lambda saved, _, name: saved.with_data(name, bytes(len(saved.data(name)))),
}


def patched(llama, *patches):
    """Under the name of a checkout's build, so that no baseline applies by default."""
    target = wrapping(llama, "PatchedLlama", *patches)
    return replace(target, info=TargetInfo(name="llama.cpp", version="unreleased"))
