"""Run a loaded model on fixed inputs. This runs in the worker."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..driver import Evaluation, Refused, with_finite_floor
from .adapters import LoadedAdapters
from .context import Context
from .library import Library


def evaluate(
    lib: Library, model: Any, main_model: Any, evaluation: Evaluation, threads: int, **watching: Any
) -> list[bytes]:
    """`watching` are further parameters of the context whose outputs are returned."""
    adapters = LoadedAdapters(lib, model, evaluation.adapters)
    with ExitStack() as cleanup:

        def context(owner: Any, **settings: Any) -> Context:
            return cleanup.enter_context(Context(lib, owner, threads, **settings))

        if not evaluation.draft:
            lender = {"ctx_other": context(main_model).handle} if main_model else {}
            main = context(model, embeddings=evaluation.gives == "embeddings", **lender, **watching)
            outputs = [_run(main, evaluation, tokens) for tokens in adapters.over(evaluation.sequences, main)]
            return list(map(with_finite_floor, outputs)) if evaluation.partial_head else outputs
        trunk = context(main_model or model) if main_model or evaluation.has_trunk else None
        if trunk:
            lib.llama_set_embeddings_nextn(trunk.handle, True, False)
        borrowed = {"ctx_other": trunk.handle} if trunk and main_model else {}
        head = context(model, ctx_type=lib.LLAMA_CONTEXT_TYPE_MTP, **borrowed, **watching)
        sequences = adapters.over(evaluation.sequences, trunk, head)
        return [_draft(trunk, head, tokens, shares_cache=bool(main_model)) for tokens in sequences]


def _run(context: Context, evaluation: Evaluation, tokens: Sequence[int]) -> bytes:
    lib, encode = context.lib, evaluation.process == "encode"
    context.clear()
    if evaluation.process == "encode-decode":
        context.feed(tokens, encode=True)
        context.feed([max(lib.llama_model_decoder_start_token(context.model), 0), *tokens[1:]])
    elif evaluation.process == "encode-features":
        context.feed(tokens, _encoded_features(context, tokens, evaluation.feature_width))
    elif evaluation.process == "cache-features":
        length = min(evaluation.block_length or len(tokens), len(tokens) // 2)
        context.feed(rows=_stand_ins(lib, tokens[:-length], evaluation.feature_width), outputs=False)
        tokens = tokens[-length:]
        context.feed(tokens, _stand_ins(lib, tokens, evaluation.state_width) if evaluation.state_width else ())
    elif evaluation.takes == "embeddings":
        context.feed(rows=_stand_ins(lib, tokens, context.width("n_embd_inp")), encode=encode)
    else:
        context.feed(tokens, encode=encode)
    return context.outputs(len(tokens), evaluation.gives)


def _encoded_features(context: Context, tokens: Sequence[int], width: int) -> list[list[float]]:
    """What the encoder makes of each token's features, as rows for the decoder."""
    lib, given, taken = context.lib, context.width("n_embd_out"), context.width("n_embd_inp")
    lib.llama_set_embeddings_nextn(context.handle, True, False)
    context.feed(rows=_stand_ins(lib, tokens, width), encode=True)
    states = [lib.llama_get_embeddings_nextn_ith(context.handle, index) for index in range(len(tokens))]
    if not all(states):
        raise Refused("the encoder gives no hidden state for the decoder")
    return [[*state[0:given], *[0.0] * taken][:taken] for state in states]


def _draft(trunk: Context | None, head: Context, tokens: Sequence[int], shares_cache: bool) -> bytes:
    """The MTP block takes each token with the hidden state of the position before it."""
    lib, width = head.lib, head.width("n_embd_out")
    head.clear()
    if trunk is None:
        states = [stand_in(lib, token, width) for token in tokens[:-1]]
    else:
        trunk.clear()
        trunk.feed(tokens[:-1])
        states = [lib.llama_get_embeddings_nextn_ith(trunk.handle, index) for index in range(len(tokens) - 1)]
        if not all(states):
            raise Refused("the main blocks give no hidden state for the MTP block")
    # A head that reads the main model's cache can only continue after what is in it.
    first = len(tokens) - 1 if shares_cache else 1
    head.feed_with_states(tokens[first:], states[first - 1 :], width, first)
    return head.outputs(len(tokens) - first, "logits")


def stand_in(lib: Library, token: int, width: int) -> Any:
    """A fixed vector for a token, where no model supplies one."""
    return lib.ffi.new("float[]", [((token + 3) * (index + 5) * 37 % 101 - 50) / 64 for index in range(width)])


def _stand_ins(lib: Library, tokens: Sequence[int], width: int) -> list[Any]:
    return [stand_in(lib, token, width) for token in tokens]
