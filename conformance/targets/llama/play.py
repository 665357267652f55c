"""Play a script on a loaded model. This runs in the worker."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from ..driver import CannotDo, Refused
from ..script import Clear, Copy, Feed, Keep, Output, Prime, Remove, Restart, Restore, Save, Script, Shift, Step, Token
from .context import Context, succeed
from .evaluate import stand_in
from .library import Library

# The tokens that an encoder-decoder model's encoder is given. They must fit the smallest micro-batch.
_SOURCE_LENGTH = 5
# LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY, a macro that the bindings do not carry.
_PARTIAL_ONLY = 1


def play(lib: Library, model: Any, main_model: Any, script: Script, threads: int) -> list[Output]:
    with ExitStack() as cleanup:
        settings, lender = _settings(lib, script), None
        if main_model:
            # A draft model may read this context's cache, so both have the same kind.
            own = _settings(lib, script._replace(setup=script.setup._replace(draft=False)))
            lender = cleanup.enter_context(Context(lib, main_model, threads, **own))
            settings["ctx_other"] = lender.handle
        player = _Player(lib, script, lambda: cleanup.enter_context(Context(lib, model, threads, **settings)), lender)
        for step in script.steps:
            player.take(step)
        return player.outputs


def _settings(lib: Library, script: Script) -> dict[str, Any]:
    """Context parameters, of which a build need have only those that the script depends on."""
    setup, defaults = script.setup, lib.llama_context_default_params()
    settings = {
        "n_ctx": setup.length * (1 if setup.unified else setup.sequences),
        "n_seq_max": setup.sequences,
        "n_ubatch": setup.micro_batch,
        "kv_unified": setup.unified,
        "swa_full": setup.full_window,
        "embeddings": script.gives == "embeddings",
        "pooling_type": getattr(lib, f"LLAMA_POOLING_TYPE_{setup.pooling.upper()}"),
    }
    if setup.f16_cache is None:
        settings |= {"type_k": defaults.type_k, "type_v": defaults.type_v}
    elif setup.f16_cache:
        settings |= {"type_k": lib.GGML_TYPE_F16, "type_v": lib.GGML_TYPE_F16}
    if setup.flash_attention:
        settings["flash_attn_type"] = lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
    elif setup.flash_attention is None and hasattr(defaults, "flash_attn_type"):
        settings["flash_attn_type"] = defaults.flash_attn_type
    if setup.snapshots and hasattr(defaults, "n_rs_seq"):
        settings["n_rs_seq"] = setup.snapshots
    if setup.rope_scale:
        settings |= {"rope_scaling_type": lib.LLAMA_ROPE_SCALING_TYPE_LINEAR, "rope_freq_scale": setup.rope_scale}
    if setup.draft:
        settings["ctx_type"] = lib.LLAMA_CONTEXT_TYPE_MTP
    if lacking := [name for name in settings if not hasattr(defaults, name)]:
        raise CannotDo(f"this build's contexts have no {lacking[0]}")
    return settings


class _Player:
    def __init__(
        self, lib: Library, script: Script, new_context: Callable[[], Context], lender: Context | None
    ) -> None:
        self.lib, self.script, self._new_context, self._lender = lib, script, new_context, lender
        self.outputs: list[Output] = []
        self._saved: Any = None
        self._start()

    def _start(self) -> None:
        self.context = self._new_context()
        setup = self.script.setup
        if setup.hidden_states:
            self.lib.llama_set_embeddings_nextn(self.context.handle, True, False)
        if self.script.process == "encode-decode":
            # Every sequence has the same source, so that it does not matter which one a text is decoded in.
            places = range(_SOURCE_LENGTH)
            source = [Token(0, at, each, at) for each in range(setup.sequences) for at in places]
            self._process(self.context, source, encode=True)

    def take(self, step: Step) -> None:
        lib, memory = self.lib, self.lib.llama_get_memory(self.context.handle)
        if not memory and not isinstance(step, Feed | Clear | Restart):
            raise CannotDo("the model has no cache")
        match step:
            case Feed(tokens):
                self._feed(tokens)
            case Prime(tokens) if self.script.process == "cache-features":
                self._process(self.context, tokens, row_width=self.script.feature_width, with_ids=False)
            case Prime(tokens):
                assert self._lender
                self._process(self._lender, tokens)
            case Remove(sequence, start, stop):
                if not lib.llama_memory_seq_rm(memory, sequence, start, stop):
                    if start == stop == -1:
                        raise Refused("llama_memory_seq_rm refuses a whole sequence")
                    raise CannotDo("llama_memory_seq_rm refuses part of a sequence")
            case Shift(sequence, by, start, stop):
                if not lib.llama_memory_can_shift(memory):
                    raise CannotDo("llama_memory_can_shift says no")
                lib.llama_memory_seq_add(memory, sequence, start, stop, by)
            case Copy(source, destination):
                lib.llama_memory_seq_cp(memory, source, destination, -1, -1)
            case Keep(sequence):
                lib.llama_memory_seq_keep(memory, sequence)
            case Save():
                self._save(step)
            case Restore():
                self._restore(step)
            case Clear() if memory:
                lib.llama_memory_clear(memory, False)
            case Restart():
                self._start()

    def _save(self, step: Save) -> None:
        family, suffix, arguments = _state_call(step)
        size = getattr(self.lib, f"{family}_get_size{suffix}")(self.context.handle, *arguments)
        buffer = self.lib.ffi.new("uint8_t[]", size)
        if not (
            written := getattr(self.lib, f"{family}_get_data{suffix}")(self.context.handle, buffer, size, *arguments)
        ):
            raise Refused(f"{family}_get_data{suffix} saves nothing")
        self._saved = buffer, written

    def _restore(self, step: Restore) -> None:
        family, suffix, arguments = _state_call(step)
        if not getattr(self.lib, f"{family}_set_data{suffix}")(self.context.handle, *self._saved, *arguments):
            raise Refused(f"{family}_set_data{suffix} refuses the state that was saved")

    def _id(self, token: Token) -> int:
        return self.script.texts[token.text][token.place]

    def _feed(self, tokens: Sequence[Token]) -> None:
        setup = self.script.setup
        if setup.draft:
            self._draft(tokens)
        else:
            process = self.script.process
            beside = self.context.width("n_embd_inp") if process == "encode-features" else self.script.state_width
            self._process(self.context, tokens, encode=process == "encode", row_width=beside)
        read, width = self._reader()
        if setup.pooling == "none":
            wanted = {index: token for index, token in enumerate(tokens) if token.wants_output}
        else:
            wanted = {token.sequence: token for token in tokens}
        for index, token in wanted.items():
            if not (row := read(self.context.handle, index)):
                raise Refused("an output that was asked for is missing")
            self.outputs.append(Output(token.text, token.place, self.lib.ffi.buffer(row, 4 * width)[:]))

    def _reader(self) -> tuple[Any, int]:
        """The function that gives an output, and the output's width."""
        lib, setup, context = self.lib, self.script.setup, self.context
        if setup.pooling != "none":
            return lib.llama_get_embeddings_seq, context.width("n_cls_out" if setup.pooling == "rank" else "n_embd_out")
        if setup.hidden_states:
            return lib.llama_get_embeddings_nextn_ith, context.width("n_embd_out")
        if self.script.gives == "embeddings":
            return lib.llama_get_embeddings_ith, context.width("n_embd_out")
        return lib.llama_get_logits_ith, lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(context.model))

    def _process(
        self,
        context: Context,
        tokens: Sequence[Token],
        *,
        encode: bool = False,
        row_width: int = 0,
        with_ids: bool = True,
    ) -> None:
        """With a `row_width`, each token has a made-up row of embeddings beside its id, or in place of it."""
        lib, new = self.lib, self.lib.ffi.new
        ids, owners = (
            new("int32_t[]", list(map(self._id, tokens))),
            new("int32_t[]", [each.sequence for each in tokens]),
        )
        # The batch only points at these, so they must outlive the call.
        arrays = {
            # M-RoPE reads four runs of positions from a batch of embeddings.
            "pos": new("int32_t[]", [each.position for each in tokens] * 4),
            "n_seq_id": new("int32_t[]", [1] * len(tokens)),
            "seq_id": new("int32_t *[]", [owners + index for index in range(len(tokens))]),
            "logits": new("int8_t[]", [each.wants_output for each in tokens]),
        }
        if row_width:
            rows = [stand_in(lib, token, row_width) for token in ids]
            arrays["embd"] = new("float[]", [number for row in rows for number in row])
        batch = lib.llama_batch_get_one(ids if with_ids else lib.ffi.NULL, len(tokens))
        for name, array in arrays.items():
            setattr(batch, name, array)
        succeed((lib.llama_encode if encode else lib.llama_decode)(context.handle, batch))

    def _draft(self, tokens: Sequence[Token]) -> None:
        """Each token goes with a made-up hidden state, so that a fault of the main blocks does not show here again."""
        lib, width = self.lib, self.context.width("n_embd_out")
        states = [stand_in(lib, self._id(token), width) for token in tokens]
        batch = lib.llama_batch_ext_init(self.context.handle)
        try:
            for token, state in zip(tokens, states, strict=True):
                entry = lib.llama_batch_ext_add_token(batch, token.sequence, self._id(token))
                # M-RoPE reads four positions.
                lib.llama_batch_ext_set_pos(batch, entry, [token.position] * 4)
                lib.llama_batch_ext_set_output_logits(batch, entry, token.wants_output)
                if not lib.llama_batch_ext_set_embd_state(batch, entry, {"data": state, "n_rows": 1, "n_embd": width}):
                    raise Refused("the context does not take the hidden state")
            succeed(lib.llama_process(self.context.handle, lib.LLAMA_PROCESS_TYPE_DECODE, batch))
        finally:
            lib.llama_batch_ext_free(batch)


def _state_call(step: Save | Restore) -> tuple[str, str, tuple[int, ...]]:
    """How the names of the step's functions start and end, and their last arguments."""
    if step.sequence is None:
        return "llama_state", "", ()
    if step.partial:
        return "llama_state_seq", "_ext", (step.sequence, _PARTIAL_ONLY)
    return "llama_state_seq", "", (step.sequence,)
