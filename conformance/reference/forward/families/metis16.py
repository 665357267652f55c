"""Metis 1.6: Mamba-2 and attention blocks that run in several passes, with a memory across depth.

Residual streams are `[position, stream, element]`.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ....architectures import keys as k
from ....architectures.families.metis16 import CONTINUATION_LIMIT, PASSES, ROUTE_LENGTH, SSM_EPSILON
from ... import forward as f
from ..state_space import mamba2


class _Visit(f.BlockWeights):
    """A stored block in one of the passes, where it has a further number."""

    def __init__(self, block: f.BlockWeights, turn: int, stored: int) -> None:
        super().__init__(block.run, block.sizes)
        self.turn, self.numbered = turn, block.model.block(turn * stored + block.index)

    def optional(self, name: str, otherwise: float) -> f.Array | float:
        """The Mamba projections may have a scale for each pass."""
        is_own = name in ("ssm_in.scale", "ssm_out.scale") and self.numbered.has(name)
        return self.numbered.tensor(name) if is_own else super().optional(name, otherwise)

    def of_this_pass(self, stem: str, *shape: int) -> f.Array:
        result: f.Array = self.weight(stem).reshape(-1, *shape)[self.turn]
        return result


@dataclass
class _Memory:
    """What each position has noted on its way through the blocks."""

    model: f.ModelWeights
    keys: list[f.Array] = field(default_factory=list)
    values: list[f.Array] = field(default_factory=list)

    def write(self, streams: f.Array, routing_summary: f.Array, continuation: f.Array) -> None:
        model, notes = self.model, np.concatenate([routing_summary, continuation], axis=-1)
        entry = model.linear("depth_mem_state_write", streams.mean(axis=1)) + model.linear(
            "depth_mem_meta_write", notes
        )
        entry = entry + model.weight("depth_mem_entry_bias")[len(self.keys)]
        self.keys.append(model.linear("depth_mem_key", entry))
        self.values.append(model.linear("depth_mem_value", entry))

    def read(self, streams: f.Array) -> tuple[f.Array, f.Array]:
        """The streams, each with a gated share of what it found, and the mean of what they found."""
        if not self.keys:
            return streams, np.zeros_like(streams[:, 0])
        model, q = self.model, self.model.linear("depth_mem_query", streams)
        shares = f.softmax(q @ np.stack(self.keys, axis=-1) / math.sqrt(q.shape[-1]))
        found = model.linear("depth_mem_out", shares @ np.stack(self.values, axis=1))
        gates = (streams * model.weight("depth_mem_stream_gate")).sum(axis=-1)
        gates = f.sigmoid(gates + model.tensor("depth_mem_stream_gate.bias"))
        return streams + gates[..., None] * found, found.mean(axis=1)


def _joined(model: f.ModelWeights, stem: str, **inputs: f.Array) -> f.Array:
    """One linear layer, stored as a weight for each of its inputs."""
    return sum((model.linear(f"{stem}_{name}", x) for name, x in inputs.items()), model.tensor(f"{stem}.bias"))


def _read(block: _Visit, part: str, streams: f.Array) -> f.Array:
    return f.rms_norm(block, f"{part}_norm", block.of_this_pass(f"hc_{part}_read", streams.shape[1]) @ streams)


def _write(block: _Visit, part: str, streams: f.Array, y: f.Array) -> f.Array:
    count = streams.shape[1]
    mixed = block.of_this_pass(f"hc_{part}_mix", count, count) @ streams
    result: f.Array = mixed + block.of_this_pass(f"hc_{part}_write", count, 1) * y[:, None]
    return result


def _mixer(block: _Visit, x: f.Array) -> f.Array:
    """Attention has no RoPE, and each pass adds its own share of a low-rank projection."""
    heads, kv_heads = block.sizes.heads, block.sizes.kv_heads
    if not kv_heads:
        return mamba2(block, x, epsilon=block[SSM_EPSILON])
    low_rank = block.linear("attn_pass_lora_up", block.linear("attn_pass_lora_down", x))
    qkv = f.per_head(
        block.linear("attn_qkv", x) + block.of_this_pass("attn_pass_gate") * low_rank, heads + 2 * kv_heads
    )
    q, key, v = np.split(qkv, [heads, heads + kv_heads], axis=1)
    return block.linear("attn_output", f.attend(q, key, v, f.visible(block)))


def _experts(block: f.BlockWeights, x: f.Array, features: f.Array) -> tuple[f.Array, f.Array]:
    """The output, and a summary of the routing: the chosen experts' embedding, the entropy and the highest share."""
    latent = block.linear("ffn_latent_down", x)
    logits = block.linear("ffn_gate_inp", np.concatenate([latent, features], axis=-1))
    chosen = f.highest(logits + block.tensor("exp_probs_b.bias"), block.own(k.EXPERT_USED_COUNT))
    weights, shares = f.softmax(np.take_along_axis(logits, chosen, axis=-1)), f.softmax(logits)
    y = f.run_experts(block, latent, f.Routing(chosen, weights)) + f.shared_experts(block, latent)
    embedding = (weights[..., None] * block.lookup("ffn_exp_embd", chosen)).sum(axis=1)
    entropy = -(shares * np.log(np.maximum(shares, 1e-9))).sum(axis=-1)
    return block.linear("ffn_latent_up", y), np.column_stack([embedding, entropy, shares.max(axis=-1)])


def _continuation(model: f.ModelWeights, state: f.Array, found: f.Array, change: f.Array, history: f.Array) -> f.Array:
    """How much each position wants another pass. All passes run whatever it says, but the memory notes it."""
    features = np.tanh(_joined(model, "depth_mem_route", state=state, retr=found, diff=change, hist=history))
    hidden = f.silu(_joined(model, "cont_hidden", state=state, retr=found, diff=change, route=features))
    size, moved = (np.sqrt(np.square(each).mean(axis=-1, keepdims=True)) for each in (state, change))
    logit = model.linear("cont_output", hidden) + np.tanh(moved / np.maximum(size, 1e-6)) - 0.5
    return f.sigmoid(np.clip(logit, -model[CONTINUATION_LIMIT], model[CONTINUATION_LIMIT]))


@f.forward("metis16")
def metis16(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams: f.Array = model.embed(tokens)[:, None] + model.weight("stream_embd").T
    memory, stored = _Memory(model), len(model.blocks) // model[PASSES]
    history: f.Array = np.zeros((len(tokens), model[ROUTE_LENGTH]))
    continuation: f.Array = np.zeros((len(tokens), 1))
    for turn in range(model[PASSES]):
        before = streams.mean(axis=1)
        for block in (_Visit(each, turn, stored) for each in model.blocks[:stored]):
            streams, found = memory.read(streams)
            features = np.tanh(_joined(model, "depth_mem_route", state=streams.mean(axis=1), retr=found, hist=history))
            streams = _write(block, "attn", streams, _mixer(block, _read(block, "attn", streams)))
            y, summary = _experts(block, _read(block, "ffn", streams), features)
            streams, history = _write(block, "ffn", streams, y), (history + summary[:, :-2]) / 2
            block.numbered.record(streams.swapaxes(1, 2))
            if block.sizes.kv_heads:
                memory.write(streams, summary, continuation)
        streams, found = memory.read(streams)
        continuation = _continuation(model, streams.mean(axis=1), found, streams.mean(axis=1) - before, history)
        memory.write(streams, summary, continuation)
    return model.head(f.rms_norm(model, "output_norm", streams.mean(axis=1)))
