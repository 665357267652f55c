"""Copy what each block computes out of a running graph. This runs in the worker."""

import re
from collections import Counter
from typing import Any

from ..driver import Stage
from .library import Library

# The names that graphs give to a part's output, each followed by its block's number.
_PARTS = {
    **dict.fromkeys((b"kqv_out", b"attn_out", b"attn_output", b"linear_attn_out"), "attention"),
    b"ffn_moe_out": "experts",
    b"ffn_out": "FFN",
    **dict.fromkeys((b"l_out", b"l_last", b"ffn_residual", b"streams"), "output"),
}
_NAME = re.compile(rb"(?:mtp_)?(%s)-(\d+)" % b"|".join(_PARTS))


class Tracer:
    """`callback` is for a context's `cb_eval`. It leaves the outputs as they are."""

    def __init__(self, lib: Library) -> None:
        # A function that the build lacks must show here, since exceptions in a callback are swallowed.
        self._name_of, self._copy = lib.ggml_get_name, lib.ggml_backend_tensor_get
        self._bytes_of, self._count_of = lib.ggml_nbytes, lib.ggml_nelements
        self._ffi = lib.ffi
        self._seen: list[tuple[int, str, bytes]] = []
        self.callback = lib.ffi.callback("bool(struct ggml_tensor *, bool, void *)", self._visit)

    def _visit(self, tensor: Any, is_asking: bool, _: Any) -> bool:
        """Asked whether it wants a tensor, and then called again once that is computed."""
        named = _NAME.fullmatch(self._ffi.string(self._name_of(tensor)))
        if is_asking or not named:
            # Only plain float32, with no gaps between its rows.
            return not is_asking or bool(named and self._bytes_of(tensor) == 4 * self._count_of(tensor))
        data, place = bytearray(self._bytes_of(tensor)), (int(named[2]), _PARTS[named[1]])
        self._copy(tensor, self._ffi.from_buffer(data), 0, len(data))
        # A graph may give one name to several steps in a row, of which the last is the part's output.
        if self._seen and self._seen[-1][:2] == place:
            self._seen.pop()
        self._seen.append((*place, bytes(data)))
        return True

    @property
    def stages(self) -> list[Stage]:
        visits = Counter[tuple[int, str]]()
        stages = []
        for block, part, data in self._seen:
            visits[block, part] += 1
            stages.append(Stage(block, part, visits[block, part], data))
        return stages
