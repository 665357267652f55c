"""One entry of the corpus."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from gguf_conformance.architectures.registry import declaring
from gguf_conformance.container.atomic import atomic_write

from ..drafts import Draft

Content = Draft | bytes
# One file, or a folder of them by name.
Make = Callable[[Draft], Content | Mapping[str, Content]]

# A fault on this base can be made in any Llama model with a BPE vocabulary and a ChatML template.
ANY_LLAMA = "llama/bpe"


@dataclass(frozen=True)
class Fault:
    name: str
    # "invalid" is an error, "acceptable" a warning, and "valid" neither.
    expect: Literal["invalid", "acceptable", "valid"]
    rule: str | None
    make: Make
    # Whether llama.cpp loads it. None where there is no one model to give it.
    loads: bool | None
    base: str = ANY_LLAMA
    profile: str = "llama.cpp"
    kind: str = "model"

    @property
    def architecture(self) -> str:
        return self.base.partition("/")[0]

    def draft(self, seed: int = 0) -> Draft:
        """Its base, which no plugin changes: the fault is written for that very model."""
        with declaring(()):
            return Draft.of(self.base, seed)

    def write(self, base: Draft, parent: Path) -> Path:
        """Returns the file or folder to check."""
        made = self.make(base)
        path = parent / (self.name if isinstance(made, Mapping) else f"{self.name}.gguf")
        files = {path / name: content for name, content in made.items()} if isinstance(made, Mapping) else {path: made}
        for file, content in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as stream:
                stream.write(content if isinstance(content, bytes) else content.encode())
        return path


class _Details(TypedDict, total=False):
    base: str
    profile: str
    kind: str


def refused(name: str, rule: str, make: Make, *, loads: bool | None = False, **details: Unpack[_Details]) -> Fault:
    return Fault(name, "invalid", rule, make, loads, **details)


def silent(name: str, rule: str, make: Make, **details: Unpack[_Details]) -> Fault:
    """Invalid, though llama.cpp loads it."""
    return Fault(name, "invalid", rule, make, True, **details)


def acceptable(name: str, rule: str, make: Make, *, loads: bool | None = True, **details: Unpack[_Details]) -> Fault:
    return Fault(name, "acceptable", rule, make, loads, **details)


def valid(
    name: str, make: Make, rule: str | None = None, *, loads: bool | None = True, **details: Unpack[_Details]
) -> Fault:
    return Fault(name, "valid", rule, make, loads, **details)
