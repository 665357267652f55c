"""A llama.cpp context, and how it is fed. This runs in the worker."""

from collections.abc import Sequence
from typing import Any

from ..driver import Refused
from .library import Library

_CONTEXT_LENGTH = 256
_BATCH_SIZE = 64


class Context:
    """As exact as llama.cpp can be: an F32 cache and no flash attention. `settings` are its own parameters."""

    def __init__(self, lib: Library, model: Any, threads: int, **settings: Any) -> None:
        self.lib, self.model = lib, model
        params = lib.llama_context_default_params()
        params.n_ctx = _CONTEXT_LENGTH
        params.n_batch = params.n_ubatch = _BATCH_SIZE
        params.n_threads = params.n_threads_batch = threads
        # Each position's own output, whatever pooling the model asks for.
        params.pooling_type = lib.LLAMA_POOLING_TYPE_NONE
        params.type_k = params.type_v = lib.GGML_TYPE_F32
        if hasattr(params, "flash_attn_type"):
            params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_DISABLED
        for name, value in settings.items():
            setattr(params, name, value)
        self.handle = lib.llama_init_from_model(model, params)
        if not self.handle:
            raise Refused("llama_init_from_model failed")

    def __enter__(self) -> "Context":
        return self

    def __exit__(self, *_: object) -> None:
        self.lib.llama_free(self.handle)

    def width(self, getter: str) -> int:
        """Builds without the getter have one width only."""
        name = f"llama_model_{getter}"
        return int(getattr(self.lib, name if self.lib.has(name) else "llama_model_n_embd")(self.model))

    def clear(self) -> None:
        if memory := self.lib.llama_get_memory(self.handle):
            self.lib.llama_memory_clear(memory, True)

    def feed(
        self, tokens: Sequence[int] = (), rows: Sequence[Any] = (), *, encode: bool = False, outputs: bool = True
    ) -> None:
        """Process tokens, embeddings or both after what is in the cache, with an output for each position or none."""
        lib, ffi, count = self.lib, self.lib.ffi, len(tokens or rows)
        ids, wanted = ffi.new("int32_t[]", list(tokens)), ffi.new("int8_t[]", [int(outputs)] * count)
        embeddings = ffi.new("float[]", [item for row in rows for item in row])
        batch = lib.llama_batch_get_one(ids if tokens else ffi.NULL, count)
        batch.logits = wanted
        if rows:
            batch.embd = embeddings
        succeed((lib.llama_encode if encode else lib.llama_decode)(self.handle, batch))

    def feed_prompt(self, tokens: Sequence[int]) -> None:
        """With an output for the last position only. chameleon's graph aborts on a batch that has none."""
        ids = self.lib.ffi.new("int32_t[]", list(tokens))
        succeed(self.lib.llama_decode(self.handle, self.lib.llama_batch_get_one(ids, len(tokens))))

    def feed_with_states(self, tokens: Sequence[int], states: Sequence[Any], width: int, position: int) -> None:
        lib, ffi = self.lib, self.lib.ffi
        batch = lib.llama_batch_ext_init(self.handle)
        try:
            for offset, (token, state) in enumerate(zip(tokens, states, strict=True)):
                entry = lib.llama_batch_ext_add_token(batch, 0, token)
                # M-RoPE reads four positions.
                lib.llama_batch_ext_set_pos(batch, entry, ffi.new("int32_t[]", [position + offset] * 4))
                lib.llama_batch_ext_set_output_logits(batch, entry, True)
                if not lib.llama_batch_ext_set_embd_state(batch, entry, {"data": state, "n_rows": 1, "n_embd": width}):
                    raise Refused("the context does not take the hidden state")
            succeed(lib.llama_process(self.handle, lib.LLAMA_PROCESS_TYPE_DECODE, batch))
        finally:
            lib.llama_batch_ext_free(batch)

    def outputs(self, count: int, kind: str) -> bytes:
        return b"".join(self.rows(count, kind))

    def rows(self, count: int, kind: str) -> list[Any]:
        """Views of llama.cpp's own memory, which the next batch overwrites."""
        lib = self.lib
        if kind == "logits":
            row_at, width = lib.llama_get_logits_ith, lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(self.model))
        else:
            row_at, width = lib.llama_get_embeddings_ith, self.width("n_embd_out")
        rows = [row_at(self.handle, index) for index in range(count)]
        if not all(rows):
            raise Refused(f"the model gives no {kind}")
        return [lib.ffi.buffer(row, 4 * width) for row in rows]


def succeed(code: int) -> None:
    if code != 0:
        raise Refused(f"processing the batch returned {code}")
