"""What a declaration can say, and what follows from it."""

from dataclasses import fields

import pytest

from gguf_conformance.architectures import Architecture, Key, Slot, Variant
from gguf_conformance.architectures.description import ArchitectureDetails
from gguf_conformance.architectures.key import KeyChanges
from gguf_conformance.architectures.slot import SlotChanges
from gguf_conformance.architectures.variant import VariantChanges


@pytest.mark.parametrize(
    ("declared", "keywords", "positional"),
    [
        (Key, KeyChanges, set()),
        (Slot, SlotChanges, set()),
        (Variant, VariantChanges, {"values"}),
        (Architecture, ArchitectureDetails, {"name", "declaration", "keys", "variants"}),
    ],
)
def test_typed_keywords_cover_every_field(declared, keywords, positional):
    assert keywords.__optional_keys__ == {field.name for field in fields(declared)} - positional
