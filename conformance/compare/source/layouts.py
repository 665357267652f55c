"""The same weights in the other layouts that llama.cpp loads."""

from collections.abc import Collection

from ...architectures import keys as k
from ...architectures.view import ModelView
from ...reference.convert.conversion import Conversion
from ...reference.convert.store import are_equal
from ...reference.convert.weights import Weights, fused

_FUSIONS = {
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
    "attn_kv_b": ("attn_k_b", "attn_v_b"),
}


def expected_tensors(conversion: Conversion, present: Collection[str]) -> dict[str, Weights]:
    """The planned tensors, fused or split as in a file that has those `present`."""
    expected = {slot.name: weights for slot, weights in conversion.tensors.items()}
    for block in conversion.view.all_blocks:
        for ending in ("weight", "bias"):
            for stem, stems in _FUSIONS.items():
                whole, *parts = (f"{block.prefix}{each}.{ending}" for each in (stem, *stems))
                if whole in present and all(part in expected for part in parts):
                    expected[whole] = _fuse(stem, [expected.pop(part) for part in parts])
                elif stem == "attn_qkv" and whole in expected and whole not in present and parts[0] in present:
                    expected |= zip(parts, _split_qkv(conversion.view, expected.pop(whole)), strict=True)
    _settle_copies(conversion, expected, present)
    return expected


def _fuse(stem: str, parts: list[Weights]) -> Weights:
    if stem != "attn_kv_b":
        return fused(parts)
    heads = fused([parts[0].transposed(), parts[1]])
    return heads.reshaped(heads.height, heads.width)


def _split_qkv(model: ModelView, whole: Weights) -> list[Weights]:
    rows = whole if len(whole.shape) > 1 else whole.reshaped(whole.width, 1)
    queries, keys = model.heads * model[k.KEY_LENGTH], model.kv_heads * model[k.KEY_LENGTH]
    parts = [rows.part(0, queries), rows.part(queries, keys), rows.part(queries + keys, keys)]
    return parts if len(whole.shape) > 1 else [part.reshaped(part.height) for part in parts]


def _settle_copies(conversion: Conversion, expected: dict[str, Weights], present: Collection[str]) -> None:
    """A tied head may be written out, and an MTP block may borrow the main model's embedding and head."""
    if "output.weight" in present:
        expected.setdefault("output.weight", expected["token_embd.weight"])
    for block in conversion.view.all_blocks[conversion.view.main_block_count :]:
        for own, shared in (("embed_tokens", "token_embd.weight"), ("shared_head_head", "output.weight")):
            name, borrowed = f"{block.prefix}nextn.{own}.weight", expected.get(shared, expected["token_embd.weight"])
            if name in present:
                expected.setdefault(name, borrowed)
            elif name in expected and are_equal(expected[name], borrowed):
                del expected[name]
