"""What the graphs of all architectures assume of the hparams, and no loader checks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import keys
from .key import Key, KeyFault, Use
from .slot import TOLERATED, Slot
from .view import Block, Breach, ModelView, Namespace

_GATING_FUNCTIONS = (keys.SOFTMAX, keys.SIGMOID, keys.SOFTMAX_OF_CHOSEN, keys.SQRT_SOFTPLUS)
_HEAD_KEYS = (keys.HEAD_COUNT_KV, keys.KEY_LENGTH, keys.VALUE_LENGTH, keys.ROPE_DIMENSION_COUNT)


@dataclass(frozen=True)
class Layer:
    """A block, with the weights that it runs on by their stems, such as `attn_q`."""

    block: Block
    weights: Mapping[str, Slot]

    @property
    def attends(self) -> bool:
        """Recurrent mixers borrow the names of attention's weights, and keep no cache."""
        recurrent_blocks = self.block.model.get(keys.RECURRENT_LAYERS, ())
        is_recurrent = "ssm_conv1d_q" in self.weights or (recurrent_blocks and recurrent_blocks[self.block.index])
        has_queries = self.weights.keys() & {"attn_q", "attn_q_b", "attn_qkv"}
        has_output = self.weights.keys() & {"attn_output", "attn_output_b", "attn_o"}
        return bool(has_queries and has_output) and (self.block.mtp or not is_recurrent)

    @property
    def rotates(self) -> bool:
        return self.attends and bool(self.block.model.architecture.rotates(self.block))

    @property
    def sizing(self) -> Block:
        """The block whose KV heads and lengths the graph uses here. A cache always goes by each block's own."""
        architecture = self.block.model.architecture
        return self.block if architecture.per_block or architecture.run.fed_in_parts else self.block.model.block(0)


def _length_key(block: Block, key: Key[int]) -> Key[int]:
    """Of a length's two keys, the one that gives this block its value."""
    sliding = block.model.architecture.keys[f"{key.name}_swa"]
    return sliding if block.sliding and block.model.stored(sliding) else key


def layers_of(model: ModelView, slots: Iterable[Slot]) -> list[Layer]:
    """The blocks that some graph runs. Those of an encoder and of its decoder are apart."""
    drafts = model.architecture.mtp and model.architecture.mtp.drafts
    by_block: dict[tuple[str, int], dict[str, Slot]] = defaultdict(dict)
    for slot in slots:
        if slot.block is not None and slot.need is not TOLERATED and (drafts or not slot.mtp):
            prefix, name = slot.place
            if prefix.endswith("blk") and name.endswith(".weight") and slot.block < model.block_count:
                by_block[prefix, slot.block][name.removesuffix(".weight")] = slot
    return [Layer(model.block(index), weights) for (_, index), weights in by_block.items()]


def breaches(model: ModelView, slots: Iterable[Slot]) -> list[Breach]:
    """One for each subject. `model` is the view that gave `slots`, and so holds what its declaration assumed."""
    sizes_output = any(key.name == keys.EMBEDDING_LENGTH_OUT.name for key in model.consulted)
    layers = layers_of(model, slots)
    for assume in (_heads, _rope, _sections, _window, _experts, _pinned, *(() if sizes_output else (_output,))):
        # A key that the loader refuses is a finding of its own.
        with suppress(KeyFault):
            assume(model, layers)
    found: dict[str, Breach] = {}
    for breach in sorted(model.breaches, key=lambda breach: breach.mtp):
        found.setdefault(breach.subject, breach)
    return list(found.values())


def _heads(model: ModelView, layers: list[Layer]) -> None:
    for layer in layers:
        if layer.attends:
            is_latent = layer.weights.keys() & {"attn_k_b", "attn_kv_b", "attn_kv"}
            (_latent_heads if is_latent else _plain_heads)(layer)


def _plain_heads(layer: Layer) -> None:
    """The graph cuts the projections into this block's own heads, whichever values the loader sized them by."""
    block, model = layer.block, layer.block.model
    heads, kv_heads = block.heads, layer.sizing[keys.HEAD_COUNT_KV]
    key, value = (_length_key(layer.sizing, each) for each in (keys.KEY_LENGTH, keys.VALUE_LENGTH))
    kv_key = keys.HEAD_COUNT_KV if model.stored(keys.HEAD_COUNT_KV) else keys.HEAD_COUNT
    if not (block.assume(heads, keys.HEAD_COUNT, "above 0") and block.assume(kv_heads, kv_key, "above 0")):
        return
    output = (layer.weights.get("attn_output") or layer.weights["attn_o"]).shape[0]
    q, k, v = _projections(layer)
    # The queries of gated attention come with their gate.
    q = output if q == 2 * output != heads * model[key] else q

    def fills(width: int | None, count: int, length: Key[int], at_fault: Key[Any], what: str) -> bool:
        holds = width is None or width == count * model[length]
        return block.assume(holds, at_fault, f"heads that fill the {width} {what} of block {block.index}")

    is_own_count = heads != model[keys.HEAD_COUNT][0] or not (model.stored(key) or model.stored(value))
    fit = (
        fills(q, heads, key, keys.HEAD_COUNT if is_own_count else key, "queries")
        and fills(output, heads, value, keys.HEAD_COUNT if is_own_count else value, "outputs")
        and fills(k, kv_heads, key, kv_key, "keys")
        and fills(v, kv_heads, value, value, "values")
    )
    if fit and q is None:
        rows, needed = layer.weights["attn_qkv"].shape[1], heads * model[key] + kv_heads * (model[key] + model[value])
        if rows != needed:
            block.assume(model[key] == model[value], key, f"the value length, {model[value]}")
            block.assume(
                needed < rows and kv_heads == block.kv_heads,
                kv_key,
                f"heads within the {rows} rows of block {block.index}",
            )


def _projections(layer: Layer) -> tuple[int | None, ...]:
    """The widths of queries, keys and values, where the slots tell them."""
    if fused := layer.weights.get("attn_qkv"):
        return fused.fusion.rows if fused.fusion and fused.fusion.rows else (None, None, None)
    return tuple(slot.shape[1] if (slot := layer.weights.get(f"attn_{part}")) else None for part in "qkv")


def _latent_heads(layer: Layer) -> None:
    block, model = layer.block, layer.block.model
    if "attn_kv_b" in layer.weights:
        block.assume(block[keys.HEAD_COUNT_KV] == block.heads, keys.HEAD_COUNT_KV, f"head_count, {block.heads}")
        return
    block.assume(block[keys.HEAD_COUNT_KV] == 1, keys.HEAD_COUNT_KV, "1, since the heads share one latent")
    if up := layer.weights.get("attn_k_b"):
        key, cached = keys.KEY_LENGTH_SWA if block.sliding else keys.KEY_LENGTH, up.shape[1] + model.rope_length
        block.assume(model[key] == cached, key, f"the KV rank plus the RoPE length, {cached}")


def _rope(model: ModelView, layers: list[Layer]) -> None:
    lengths = {}
    for layer in (each for each in layers if each.rotates):
        block, key = layer.block, _length_key(layer.block, keys.ROPE_DIMENSION_COUNT)
        head = model[_length_key(layer.sizing, keys.KEY_LENGTH)]
        # Latent attention turns the part of each head that the first block's length sets aside.
        head = model.rope_length if "attn_kv_a_mqa" in layer.weights else head
        lengths[key] = model[key]
        assume_rope_length(block, key, head)
    # A length of 0 leaves RoPE out of one kind of block. The graph aborts if none reads the positions.
    for key in list(lengths)[:1]:
        model.assume(any(lengths.values()), key, "above 0")
    if lengths and model.architecture.keys[keys.ROPE_DIMENSION_COUNT.name].use is Use.PINNED:
        assume_whole_head_rope(model)


def assume_rope_length(owner: Namespace, key: Key[int], head: int) -> None:
    length = owner.model[key]
    owner.assume(length % 2 == 0 and length <= head, key, f"an even length of at most {head}")


def assume_whole_head_rope(model: ModelView) -> None:
    """Such a graph looks at block 0 alone."""
    key = _length_key(model.block(0), keys.ROPE_DIMENSION_COUNT)
    if model.stored(key):
        model.assume(model.rope_length == model.key_length, key, f"the key length, {model.key_length}")


def _sections(model: ModelView, layers: list[Layer]) -> None:
    declared = model.architecture.keys
    if keys.ROPE_SECTIONS.name not in declared or declared[keys.ROPE_SECTION_ORDER.name].use is Use.PINNED:
        return
    key = declared[keys.ROPE_SECTIONS.name]
    if key.required or key.use is Use.MINIMAL or any(model[key]):
        is_latent = any("attn_kv_a_mqa" in layer.weights for layer in layers)
        head = model.rope_length if is_latent else model.key_length
        holds = min(model[key]) >= 0 and any(model[key][:3]) and sum(model[key]) <= head
        model.assume(holds, key, f"M-RoPE sections of 1 to {head} in all")


def _window(model: ModelView, layers: list[Layer]) -> None:
    key = keys.SLIDING_WINDOW_PATTERN
    if layers and key.name in model.architecture.keys and model.reads(key):
        model.assume(any(model[key]), key, "at least one sliding-window block")
        # Without a cache, the graph fills in a mask for each kind of block.
        if model.architecture.run.process == "encode":
            model.assume(not all(model[key][: model.main_block_count]), key, "at least one block without a window")


def _experts(model: ModelView, layers: list[Layer]) -> None:
    used, gating = keys.EXPERT_USED_COUNT, keys.EXPERT_GATING_FUNC
    for block in (layer.block for layer in layers if "ffn_down_exps" in layer.weights):
        block.assume(block[used], used, f"above 0 in block {block.index}")
        # Most graphs pick as many experts as block 0 does, and then add up this block's own number of them.
        if block.mtp or not model.architecture.per_block_experts:
            block.assume(block[used] <= model.experts_used, used, f"at most that of block 0, {model.experts_used}")
        if gating.name in model.architecture.keys:
            block.assume(model[gating] in _GATING_FUNCTIONS, gating, "a gating function that llama.cpp has, 1 to 4")


def _pinned(model: ModelView, layers: list[Layer]) -> None:
    """The heads' keys are left to the shapes, which say more."""
    heads = tuple(key.name for key in _HEAD_KEYS)
    for key in model.architecture.keys.values():
        if key.use is Use.PINNED and model.stored(key) and not key.name.startswith(heads):
            default = key.effective(model, None)
            model.assume(model[key] == default, key, f"{default}, the only value that the graph takes")


def _output(model: ModelView, layers: list[Layer]) -> None:
    """Where no weight has this width, that many numbers are read from a state as wide as the embedding."""
    key, run = keys.EMBEDDING_LENGTH_OUT, model.architecture.run
    if (run.gives == "embeddings" or run.process == "encode-features") and model.architecture.keys[key.name].has_effect:
        model.assume(model.embd_out <= model.embd, key, f"at most the embedding length, {model.embd}")
