"""Decision models, which put a head that scores options on a Qwen: Clef and vLLM's Decision 2."""

from collections.abc import Iterator

from .. import ANY_WEIGHTS, REQUIRED, ModelView, Mtp, Namespace, Run, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, u32
from .qwen import qwen3
from .qwen35 import KEYS, qwen35

_NO_DENSE = "the dense layer takes embeddings and is given scores"

_NEEDS_SEPARATE = "the graph reads only the separate projections"

ROUTING_BLOCKS = u32("decision.routing_block_count", 1)
JOINT_BLOCKS = k.DECISION_BLOCK_COUNT.mandatory(sample=2)
HEADS = u32("decision.head_count", 2)
# The output is one score for each position, whatever the file says.
_HEAD_KEYS = (k.NORM_EPSILON, k.EMBEDDING_LENGTH_OUT.but(inert=True, meaning=lambda model, _: 1))
_PROJECTIONS = ("memory", "question", "option_question", "global", "option_context", "option_lexical")


def _head_width(model: ModelView, tensor: str) -> int:
    return model.measure(tensor, 1, 64 if model.wide else 20)


def _attention(owner: Namespace, name: str, width: int) -> Iterator[Slot]:
    yield from b.norms(owner, f"{name}_norm", size=width, bias=REQUIRED)
    for part in "qkvo":
        yield from b.linear(owner, f"{name}_{part}", width, width, bias=REQUIRED)


def _clef_blocks(model: ModelView, width: int) -> Iterator[Slot]:
    """In routing blocks the options read the prompt; in joint blocks the questions also read one another."""
    for key in (ROUTING_BLOCKS, JOINT_BLOCKS):
        model.require(model[key] <= MAX_BLOCKS, key, f"at most {MAX_BLOCKS}")
    count = model[ROUTING_BLOCKS] + model[JOINT_BLOCKS]
    model.require(count, JOINT_BLOCKS, "above 0, if there is no routing block")
    ff = model.measure("dec.blk.0.ffn_up.weight", 1, 96 if model.wide else 36)
    for index in range(count):
        block = Namespace(model, f"dec.blk.{index}.", None, mtp=False)
        if index < model[ROUTING_BLOCKS]:
            yield from b.norms(block, "cross_attn_norm_kv", size=width, bias=REQUIRED)
        else:
            yield from _attention(block, "attn", width)
        yield from _attention(block, "cross_attn", width)
        yield from b.norms(block, "ffn_norm", size=width, bias=REQUIRED)
        yield from b.linear(block, "ffn_up", width, ff, bias=REQUIRED)
        yield from b.linear(block, "ffn_down", ff, width, bias=REQUIRED)


@architecture(
    "clef",
    keys=[*KEYS, *_HEAD_KEYS, ROUTING_BLOCKS, JOINT_BLOCKS, HEADS],
    variants=[
        v.RECURRENT_ARRAY,
        Variant("fused-delta-net", layouts=("fused-delta-net",), cannot_run=_NEEDS_SEPARATE),
    ],
    mtp=Mtp(drafts=0),
    run=Run(process="encode", gives="embeddings", fed="alone"),
    unread=("output.scale", "cls.output.*"),
)
def clef(model: ModelView) -> Iterator[Slot]:
    head, width = Namespace(model, "decision.", None, mtp=False), _head_width(model, "decision.proj_memory.weight")
    model.require(model[HEADS], HEADS, "above 0")
    if head.has("proj_memory.weight"):
        model.require(width % model[HEADS] == 0, HEADS, f"a divisor of the head's width, {width}")
    yield from qwen35(model)
    for block in model.blocks:
        for fused in ("attn_qkv_gate.weight", "ssm_beta_alpha.weight"):
            block.lacks_graph(block.has(fused), fused, _NEEDS_SEPARATE)
    b.assume_positive(model, k.NORM_EPSILON)
    yield from _clef_blocks(model, width)
    yield b.token_type_table(model, width, 3).but(takes=ANY_WEIGHTS)
    yield from b.norms(head, "hidden_norm", bias=REQUIRED)
    yield from b.norms(head, "option_summary_norm", "field_norm", "option_norm", size=width, bias=REQUIRED)
    yield from (head.weight(f"proj_{name}", model.embd, width) for name in _PROJECTIONS)
    yield head.tensor("scales", 3)
    yield from b.linear(head, "scorer", 4 * width, width, bias=REQUIRED)
    yield from b.linear(head, "scorer_out", width, 1, bias=REQUIRED)


@architecture(
    "vllm-decision2",
    keys=[k.RMS_EPSILON, k.FULL_ROPE, *_HEAD_KEYS],
    variants=[
        v.ALL_TENSORS.but(exclude=("dense_2.*",)),
        Variant("dense-output", include=("dense_2.*",), cannot_run=_NO_DENSE),
    ],
    run=Run(gives="embeddings", fed="alone"),
    unread=("output.*",),
)
def vllm_decision2(model: ModelView) -> Iterator[Slot]:
    head, width = Namespace(model, "decision.", None, mtp=False), _head_width(model, "decision.key.weight")
    yield from qwen3(model)
    model.lacks_graph(model.has("dense_2.weight"), "dense_2.weight", _NO_DENSE)
    yield from b.norms(head, "option_norm", "query_norm", bias=REQUIRED)
    yield from (head.weight(name, model.embd, width) for name in ("key", "query", "query_mlp"))
    yield from b.linear(head, "option_mlp", model.embd, width, bias=REQUIRED)
    yield head.weight("scorer_out", width, 1)
