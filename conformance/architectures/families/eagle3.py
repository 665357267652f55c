"""EAGLE-3, and what it shares with other models that draft from a target model's features."""

from collections.abc import Iterator

from ...container.values import ValueType
from .. import OPTIONAL, RARE, UNCHECKED, Indices, MainModel, ModelView, Run, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import flag, list_of, sized, u32

# The blocks of the target model whose inputs are the features.
TARGET_LAYERS = list_of(ValueType.I32, "target_layers", (1, 3, 4))

# The target model lends its token embedding and its head to a draft model that has none.
TARGET = MainModel(
    "llama",
    lambda draft: Variant("main-model", {k.EMBEDDING_LENGTH: draft.embd}, wide=draft.wide),
    needed=lambda draft: not (draft.has("token_embd.weight") and draft.has("output.weight")),
)

_TARGET_WIDTH = u32("target_hidden_size", sized(56, 320))
NORM_BEFORE_FC = flag("norm_before_fc", True, False, use=Use.ALL_KEYS)
NORM_BEFORE_RESIDUAL = flag("norm_before_residual", True, False, use=Use.ALL_KEYS)
_OWN_EMBEDDING = ("own-embedding",)


def has_reduced_vocabulary(model: ModelView) -> bool:
    return model.chooses("reduced-vocabulary", "d2t")


def draft_vocabulary(model: ModelView) -> int:
    return model.measure("d2t", 0, model.vocab // 2) if has_reduced_vocabulary(model) else model.vocab


def draft_head(model: ModelView) -> Iterator[Slot]:
    """`d2t` gives the target's token for each row of a reduced head. The target's head cannot stand in for one."""
    is_reduced, rows = has_reduced_vocabulary(model), draft_vocabulary(model)
    if is_reduced:
        yield model.tensor("d2t", rows, fill=Indices(model.vocab, "I64"))
    yield from b.norms(model, "output_norm")
    yield model.weight("output", model.embd, rows, need=UNCHECKED if rows != model.vocab else OPTIONAL)


def _feature_width(model: ModelView) -> int:
    return 3 * model[_TARGET_WIDTH] or model.embd


@architecture(
    "eagle3",
    keys=[
        k.RMS_EPSILON,
        # The graph has one block.
        k.BLOCK_COUNT.but(sample=1),
        TARGET_LAYERS,
        _TARGET_WIDTH,
        NORM_BEFORE_FC,
        NORM_BEFORE_RESIDUAL,
    ],
    variants=[
        Variant("own-embedding", layouts=_OWN_EMBEDDING),
        v.TIED.but(name="borrowed-head", layouts=_OWN_EMBEDDING),
        v.ALL_KEYS.but(layouts=_OWN_EMBEDDING),
        v.ALL_TENSORS.but(layouts=(*_OWN_EMBEDDING, "reduced-vocabulary")),
        Variant("reduced-vocabulary", layouts=("reduced-vocabulary",)),
    ],
    run=Run(process="encode-features", feature_width=_feature_width, partial_head=has_reduced_vocabulary),
    drafts_for=TARGET,
)
def eagle3(model: ModelView) -> Iterator[Slot]:
    model.require(len(model[TARGET_LAYERS]) == 3, TARGET_LAYERS, "3 entries")
    if model.chooses("own-embedding", "token_embd.weight"):
        yield model.weight("token_embd", model.embd, model.measure("token_embd.weight", 1, model.vocab))
    yield model.weight("fc", _feature_width(model), model.embd)
    if model[NORM_BEFORE_FC]:
        yield model.weight("enc.output_norm", _feature_width(model))
    yield from draft_head(model)
    for block in model.blocks:
        # Attention reads the token's embedding beside the encoded features.
        inputs, queries = 2 * block.embd, block.heads * block.key_length
        yield model.weight("rope_freqs", block.rope_length // 2, need=RARE)
        yield from b.norms(block, "attn_norm", "attn_norm_2", "ffn_norm")
        yield block.weight("attn_q", inputs, queries)
        yield block.weight("attn_k", inputs, block.kv_heads * block.key_length)
        yield block.weight("attn_v", inputs, block.kv_heads * block.value_length)
        yield block.weight("attn_output", queries, block.embd)
        yield from b.gated_ffn(block)
