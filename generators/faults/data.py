"""Faults in the tensor data, and zeros that are no fault."""

import struct

from ..drafts import Draft
from .fault import acceptable, silent, valid

_QUERY = "blk.0.attn_q.weight"
_UP = "blk.1.ffn_up.weight"
_EMBEDDING = "token_embd.weight"
_QUANTIZED = "llama/q8_0"
_ERROR_PAGE = (
    b"<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body>\r\n<center><h1>502 Bad Gateway</h1></center>\r\n"
    b"<p>The server did not answer in time. Please try again later.</p>\r\n</body>\r\n</html>\r\n"
)


def _zeroed(draft: Draft, name: str) -> Draft:
    return draft.with_data(name, bytes(len(draft.data(name))))


def _overwritten(draft: Draft, name: str, start: int, data: bytes) -> Draft:
    return draft.with_data(name, draft.data(name)[:start] + data)


def _with_zero_rows(draft: Draft, name: str, rows: range) -> Draft:
    tensor = draft.tensors[name]
    width = tensor.type.byte_count(tensor.shape[:1])
    for row in rows:
        draft = _overwritten(draft, name, row * width, bytes(width))
    return draft


def _with_hole(draft: Draft, *, to_the_end: bool = False) -> bytes:
    whole = draft.encode()
    start = whole.index(draft.data(_QUERY)) + 100
    stop = len(whole) if to_the_end else start + (64 << 10)
    return whole[:start] + bytes(stop - start) + whole[stop:]


def _with_copied_block(draft: Draft) -> Draft:
    for name in [name for name in draft.tensors if name.startswith("blk.1.")]:
        draft = draft.with_data(name, draft.data(name.replace("blk.1.", "blk.0.")))
    return draft


def _with_dead_expert(draft: Draft) -> Draft:
    name = "blk.0.ffn_up_exps.weight"
    rows = draft.tensors[name].shape[1]
    return _with_zero_rows(draft, name, range(rows, 2 * rows))


FAULTS = (
    # These bytes are NaN as an F32 weight, and as the F16 scale that opens a quantized block.
    silent("nan", "values.not-finite", lambda d: d.with_data(_QUERY, b"\xff\xff\xff\x7f")),
    silent("infinite-norm", "values.not-finite", lambda d: d.with_data("output_norm.weight", b"\0\0\x80\x7f")),
    silent("infinite-scale", "values.not-finite", lambda d: d.with_data(_QUERY, b"\0\x7c"), base=_QUANTIZED),
    silent(
        "rope-factor-0",
        "values.rope-factors",
        lambda d: d.with_data("rope_factors_long.weight", bytes(4)),
        base="llama/longrope",
    ),
    silent("zero-matrix", "values.zero-matrix", lambda d: _zeroed(d, _QUERY)),
    acceptable("zero-output-projection", "values.idle-matrix", lambda d: _zeroed(d, "blk.0.attn_output.weight")),
    silent("hole", "values.hole", _with_hole),
    silent("hole-to-the-end", "values.hole", lambda d: _with_hole(d, to_the_end=True)),
    silent("error-page-in-weights", "values.text", lambda d: _overwritten(d, _UP, 1001, _ERROR_PAGE)),
    # And these are finite and huge as either.
    silent("absurd-weight", "values.magnitude", lambda d: d.with_data(_QUERY, b"\0\x7a\0\x7a")),
    acceptable("large-scale", "values.large", lambda d: d.with_data(_QUERY, struct.pack("<e", 16)), base=_QUANTIZED),
    silent("zero-output-norm", "values.zero-norm", lambda d: _zeroed(d, "output_norm.weight")),
    acceptable("zero-block-norm", "values.idle-norm", lambda d: _zeroed(d, "blk.1.ffn_norm.weight")),
    acceptable("zero-run", "values.zero-rows", lambda d: _overwritten(d, _UP, 2048, bytes(8192))),
    acceptable("zero-rows", "values.zero-rows", lambda d: _with_zero_rows(d, _UP, range(8, 32))),
    acceptable("dead-expert", "values.dead-expert", _with_dead_expert, base="qwen3moe/plain"),
    acceptable("copied-block", "values.copied-block", _with_copied_block),
    valid("untrained-tokens", lambda d: _with_zero_rows(d, _EMBEDDING, range(40, 240))),
    valid("dead-neurons", lambda d: _with_zero_rows(d, _UP, range(3, 48, 9))),
)
