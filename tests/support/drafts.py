"""`Draft` and its helpers, with what only tests need."""

from gguf_conformance.architectures import ModelView
from gguf_conformance.architectures.view import StoredProvider
from gguf_conformance.generators.drafts import Draft, f32, held, text, u32, zeros

__all__ = ["Draft", "bit_flipped", "f32", "held", "rewrite", "text", "u32", "view_under", "zeros"]


def bit_flipped(draft, name):
    return draft.with_data(name, bytes([draft.data(name)[0] ^ 1]))


def view_under(architecture, draft):
    return ModelView(
        architecture, StoredProvider(draft.metadata, {name: each.shape for name, each in draft.tensors.items()})
    )


def rewrite(draft, path):
    """For loops over one path: renaming over a file makes some file systems flush it, which is slow."""
    path.unlink(missing_ok=True)
    return draft.write(path)
