"""What a declaration can say, and what follows from it."""

from dataclasses import fields

import pytest

from gguf_conformance.architectures import Architecture, Key, Slot, Variant, keys
from gguf_conformance.architectures import blocks as b
from gguf_conformance.architectures.description import ArchitectureDetails
from gguf_conformance.architectures.key import KeyChanges
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.architectures.slot import SlotChanges
from gguf_conformance.architectures.variant import VariantChanges
from gguf_conformance.architectures.variants import Q8_0
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.generators.weights import tensor_for


@pytest.mark.parametrize(
    ("declared", "keywords", "positional"),
    [
        (Key, KeyChanges, set()),
        (Slot, SlotChanges, set()),
        (Variant, VariantChanges, {"values"}),
        (Architecture, ArchitectureDetails, {"name", "declaration", "keys", "variants", "declared_at"}),
    ],
)
def test_typed_keywords_cover_every_field(declared, keywords, positional):
    assert keywords.__optional_keys__ == {field.name for field in fields(declared)} - positional


def test_slots_and_not_names_decide_what_stays_f32():
    def declaration(model):
        block = model.block(0)
        yield b.position_table(model)
        yield b.token_type_table(model, model.embd, 2)
        yield b.router_weight(block, model.embd, 4)
        yield b.convolution(block, "taps", 32, model.embd)
        yield block.weight("head_norm", 64, 4)
        yield block.weight("delicate", model.embd, 64, full_precision=True)
        yield block.weight("conv_norm_proj", model.embd, 64)

    toy = Architecture("toy", declaration, {key.name: key for key in keys.COMMON})
    types = {slot.name: tensor_for(slot, "Q8_0", "").type.name for slot in plan(toy, Q8_0).slots}
    assert types.pop("blk.0.conv_norm_proj.weight") == "Q8_0"
    assert list(types.values()) == ["F32"] * 6


def test_a_fusion_names_the_slots_that_carry_it_and_gives_their_rows():
    wholes = set()
    for name in architectures():
        for recipe in recipes_of(name).values():
            for slot in plan(recipe.architecture, recipe.variant).slots:
                if fusion := slot.fusion:
                    stem = slot.local_name.removesuffix(".weight")
                    assert stem in (fusion.whole, *fusion.parts), recipe.id
                    if fusion.rows:
                        rows = dict(zip(fusion.parts, fusion.rows, strict=True)) | {fusion.whole: sum(fusion.rows)}
                        assert slot.shape[1] == rows[stem], recipe.id
                    wholes.add(fusion.whole)
    assert wholes >= {"attn_qkv", "attn_qkv_gate", "ssm_beta_alpha", "ffn_gate_up_exps", "attn_kv_b"}
