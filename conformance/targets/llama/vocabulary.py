"""Ask a loaded model's vocabulary for token ids, text and stop tokens. This runs in the worker."""

from collections.abc import Callable
from typing import Any

from ..driver import Refused
from .library import Library


class LoadedVocabulary:
    def __init__(self, lib: Library, model: Any) -> None:
        self.lib, self.vocab = lib, lib.llama_model_get_vocab(model)

    def token_ids(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        data, tokenize = text.encode(), self.lib.llama_tokenize
        ids = self._filled(
            "int32_t[]", lambda out: tokenize(self.vocab, data, len(data), out, len(out), add_special, parse_special)
        )
        return list(ids)

    def text(self, ids: list[int], remove_special: bool, unparse_special: bool) -> bytes:
        detokenize = self.lib.llama_detokenize
        characters = self._filled(
            "char[]", lambda out: detokenize(self.vocab, ids, len(ids), out, len(out), remove_special, unparse_special)
        )
        return bytes(characters)

    def stop_ids(self) -> list[int]:
        count, ends_generation = self.lib.llama_vocab_n_tokens(self.vocab), self.lib.llama_vocab_is_eog
        return [token_id for token_id in range(count) if ends_generation(self.vocab, token_id)]

    def _filled(self, array_type: str, fill: Callable[[Any], int]) -> Any:
        """Given too little room, these functions return minus the room that they need, and callers rely on that."""
        out = self.lib.ffi.new(array_type, 16)
        if (count := fill(out)) < 0:
            out = self.lib.ffi.new(array_type, -count)
            if (count := fill(out)) < 0:
                raise Refused(f"it asked for room for {len(out)} items, and then for {-count}")
        return self.lib.ffi.unpack(out, count)
