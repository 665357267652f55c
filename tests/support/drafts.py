"""`Draft` and its helpers, with what only tests need."""

from gguf_conformance.architectures import Shape
from gguf_conformance.architectures.shape import StoredSource
from gguf_conformance.generators.drafts import Draft, f32, held, text, u32, zeros

__all__ = ["Draft", "bit_flipped", "f32", "held", "rewrite", "shape_under", "text", "u32", "zeros"]


def bit_flipped(draft, name):
    return draft.with_data(name, bytes([draft.data(name)[0] ^ 1]))


def shape_under(architecture, draft):
    return Shape(architecture, StoredSource(draft.metadata, {name: each.shape for name, each in draft.tensors.items()}))


def rewrite(draft, path):
    """For loops over one path: renaming over a file makes some file systems flush it, which is slow."""
    path.unlink(missing_ok=True)
    return draft.write(path)
