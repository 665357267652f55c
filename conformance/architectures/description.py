"""What is known of an architecture once it is declared."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from .key import Key
from .slot import Slot
from .variant import Tokenizer, Variant
from .view import Block, ModelView

Declaration = Callable[[ModelView], Iterator[Slot]]


@dataclass(frozen=True)
class Mtp:
    """How the loader treats MTP (nextn) blocks."""

    # A file without this tensor in block 0 is MTP-only, and needs no main block. None if there is no such file.
    trunk_probe: str | None = "attn_norm.weight"
    # A file without this tensor in its first MTP block is trunk-only. None if there is no such file.
    mtp_probe: str | None = "nextn.eh_proj.weight"
    # MTP tensors are skipped when MTP loading is off.
    skippable: bool = True
    # The most MTP blocks with which the graph can draft; 0 if it has no MTP graph.
    drafts: int = 1


# The file must have its MTP blocks, though no graph uses them.
UNUSED_MTP = Mtp(trunk_probe=None, mtp_probe=None, drafts=0)


def _nothing(model: ModelView) -> int:
    return 0


@dataclass(frozen=True)
class Run:
    """How to get numbers out of a model."""

    # "encode-decode" feeds the encoder, then decodes from its output.
    # "encode-features" encodes a target model's features, then decodes each token beside the result.
    # "cache-features" puts those features in the cache, then decodes a block of tokens after them.
    process: Literal["decode", "encode", "encode-decode", "encode-features", "cache-features"] = "decode"
    takes: Literal["tokens", "embeddings"] = "tokens"
    gives: Literal["logits", "embeddings"] = "logits"
    # The number of the target model's features for each position.
    feature_width: Callable[[ModelView], int] = _nothing
    # The most tokens in a block; 0 for no limit.
    block_length: Callable[[ModelView], int] = _nothing
    # The width of the hidden state that goes with each token of a block; 0 for none.
    state_width: Callable[[ModelView], int] = _nothing
    # Whether the head covers only some tokens, so that the others rightly have a logit of minus infinity.
    partial_head: Callable[[ModelView], object] = _nothing
    # Whether the graph rounds activations to F16 whatever the weights' type, as ggml's general convolution does.
    rounds_to_f16: bool = False
    # "in-parts" goes on from a cache. "whole" needs all of a text in one batch, as every encoder does.
    # "alone" also takes no other text in that batch.
    fed: Literal["in-parts", "whole", "alone"] = "in-parts"
    # Values without which a tiny model cannot send each token to all of its experts.
    to_use_every_expert: Mapping[Key[Any], Any] = field(default_factory=dict)

    @property
    def fed_in_parts(self) -> bool:
        return self.fed == "in-parts" and self.process != "encode"


EMBEDDER = Run(process="encode", gives="embeddings")


@dataclass(frozen=True)
class MainModel:
    """The model whose embeddings or cache a draft model borrows."""

    architecture: str
    # The recipe for one that fits the draft model.
    variant: Callable[[ModelView], Variant]
    # Whether this draft model borrows anything.
    needed: Callable[[ModelView], bool] = lambda model: True


def _every_block(model: ModelView) -> Iterable[int]:
    return range(model.block_count)


@dataclass(frozen=True, eq=False)
class Architecture:
    name: str
    declaration: Declaration
    keys: Mapping[str, Key[Any]]
    variants: tuple[Variant, ...] = ()
    # Shared variants that this architecture cannot have, each with the reason.
    without: Mapping[str, str] = field(default_factory=dict)
    # The loader sizes each block by its own entries in per-layer keys, not by those of block 0.
    per_block: bool = False
    mtp: Mtp | None = None
    tokenizer: Tokenizer = "bpe"
    run: Run = Run()
    drafts_for: MainModel | None = None
    # What a getter returns, where the loader rewrites the hparam.
    getters: Mapping[str, Callable[[ModelView], object]] = field(default_factory=dict)
    # The blocks that own a KV cache, and so may have scales for it.
    cache_blocks: Callable[[ModelView], Iterable[int]] = _every_block
    # Globs over the tensors that the loader takes and no graph reads.
    unread: tuple[str, ...] = ()
    # Whether an attention block has RoPE over its `rope.dimension_count`.
    rotates: Callable[[Block], object] = lambda block: True
    # The graph picks each main block's own number of experts, not that of block 0.
    per_block_experts: bool = False
    # The file and line, for messages.
    declared_at: str = ""

    @property
    def family(self) -> str:
        return self.declaration.__module__.rpartition(".")[2]


class ArchitectureDetails(TypedDict, total=False):
    """The fields of `Architecture` that a declaration gives by keyword."""

    without: Mapping[str, str]
    per_block: bool
    mtp: Mtp | None
    tokenizer: Tokenizer
    run: Run
    drafts_for: MainModel | None
    getters: Mapping[str, Callable[[ModelView], object]]
    cache_blocks: Callable[[ModelView], Iterable[int]]
    unread: tuple[str, ...]
    rotates: Callable[[Block], object]
    per_block_experts: bool
