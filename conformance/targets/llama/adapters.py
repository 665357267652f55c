"""Load LoRA adapters, and put them in force. This runs in the worker."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..driver import Adapters, Refused
from .context import Context
from .library import Library


class LoadedAdapters:
    """They are freed with the model. Load them before making a context, which sizes its graph by them."""

    def __init__(self, lib: Library, model: Any, adapters: Adapters) -> None:
        self.lib, self.model, self.in_force = lib, model, adapters.in_force
        self.handles = [lib.llama_adapter_lora_init(model, os.fsencode(path)) for path in adapters.paths]
        if not all(self.handles):
            raise Refused("llama_adapter_lora_init failed")

    def over(self, sequences: Sequence[Sequence[int]], *contexts: Context | None) -> Iterator[Sequence[int]]:
        """Each sequence, once its adapters are in force in those contexts that are of the adapted model."""
        own = [context for context in contexts if context and context.model == self.model]
        for index, tokens in enumerate(sequences):
            for context in own if self.in_force else ():
                self._set(context, self.in_force[index])
            yield tokens

    def _set(self, context: Context, chosen: Sequence[tuple[int, float]]) -> None:
        handles = self.lib.ffi.new("struct llama_adapter_lora *[]", [self.handles[index] for index, _ in chosen])
        scales = self.lib.ffi.new("float[]", [scale for _, scale in chosen])
        if code := self.lib.llama_set_adapters_lora(context.handle, handles, len(chosen), scales):
            raise Refused(f"llama_set_adapters_lora returned {code}")
