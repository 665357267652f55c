"""Keys that tell the graph how to treat quantized weights: activation precision and Hadamard rotation."""

from typing import Any

from ...container.values import ValueType
from ..key import Key, KeyDetails, Use, flag, list_of, text, u32
from ..view import ModelView


def _kept_precise(model: ModelView, names: tuple[str, ...]) -> tuple[str, ...]:
    """The weights that may not take 4-bit activations; listing the others changes nothing."""
    allowed = model[TENSOR_EXTRA_PREC_A4]
    model.require(len(allowed) == len(names), TENSOR_EXTRA_PREC_A4, f"{len(names)} entries, one for each name")
    return tuple(sorted({name for name, low in zip(names, allowed, strict=True) if not low}))


TENSOR_EXTRA_NAME = list_of(
    ValueType.STRING,
    "general.tensor_extra.name",
    ("blk.0.ffn_down.weight", "blk.1.ffn_down.weight"),
    (),
    use=Use.NAMED,
    prefixed=False,
    meaning=_kept_precise,
)
TENSOR_EXTRA_PREC_A4 = list_of(
    ValueType.BOOL,
    "general.tensor_extra.prec_a4",
    (False, True),
    use=Use.NAMED,
    prefixed=False,
    when=lambda model: (names := model.stored(TENSOR_EXTRA_NAME)) and names.type is ValueType.ARRAY,
    spells=TENSOR_EXTRA_NAME.name,
)

_HADAMARD: KeyDetails = {"use": Use.NAMED, "prefixed": False}
HADAMARD_VERSION = u32("prism.hadamard.version", 2, 0, **_HADAMARD).but(choices=(1, 2))
_ROTATED: KeyDetails = {**_HADAMARD, "when": lambda model: model[HADAMARD_VERSION]}
HADAMARD_TIED_OUTPUT = flag("prism.hadamard.tied_output", True, False, **_HADAMARD)
HADAMARD_INVERSE_NAMES = list_of(
    ValueType.STRING, "prism.hadamard.inverse_weight_names", ("token_embd.weight",), (), **_ROTATED
)
_SIGN_MODE = text("prism.hadamard.sign_mode", "explicit", **_ROTATED).but(choices=("identity", "explicit"))
_SIGNED: KeyDetails = {**_HADAMARD, "when": lambda model: model[_SIGN_MODE] == "explicit"}
HADAMARD_BLOCK_SIZE = u32("prism.hadamard.block_size", 64, **_ROTATED)
HADAMARD_WEIGHT_NAMES = list_of(ValueType.STRING, "prism.hadamard.weight_names", ("blk.1.attn_q.weight",), **_ROTATED)
HADAMARD_SIGN_WIDTHS = list_of(ValueType.I32, "prism.hadamard.sign_widths", lambda model: (model.embd,), **_SIGNED)
HADAMARD_SIGNS = list_of(
    ValueType.I32,
    "prism.hadamard.sign_values",
    lambda model: tuple(-1 if index % 3 else 1 for index in range(model.embd)),
    **_SIGNED,
)
_TRANSFORM, _AXIS = "normalized-sylvester-walsh-hadamard", "input-last-dimension"

HADAMARD: tuple[Key[Any], ...] = (
    HADAMARD_VERSION,
    HADAMARD_TIED_OUTPUT,
    HADAMARD_BLOCK_SIZE,
    text("prism.hadamard.transform", _TRANSFORM, **_ROTATED).but(choices=(_TRANSFORM,)),
    text("prism.hadamard.axis", _AXIS, **_ROTATED).but(choices=(_AXIS,)),
    _SIGN_MODE,
    HADAMARD_WEIGHT_NAMES,
    HADAMARD_INVERSE_NAMES,
    HADAMARD_SIGN_WIDTHS,
    HADAMARD_SIGNS,
    flag("prism.hadamard.gdn_v_grouped", True, False, **_ROTATED),
)

PRECISION: tuple[Key[Any], ...] = (TENSOR_EXTRA_NAME, TENSOR_EXTRA_PREC_A4, *HADAMARD)
