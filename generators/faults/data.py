"""Faults in the tensor data."""

from ..drafts import Draft
from .fault import acceptable, silent

_QUERY = "blk.0.attn_q.weight"


def _zeroed(draft: Draft, name: str) -> Draft:
    return draft.with_data(name, bytes(len(draft.data(name))))


FAULTS = (
    # These bytes are NaN as an F32 weight, and as the F16 scale that opens a quantized block.
    silent("nan", "values.not-finite", lambda d: d.with_data(_QUERY, b"\xff\xff\xff\x7f")),
    silent("infinite-norm", "values.not-finite", lambda d: d.with_data("output_norm.weight", b"\0\0\x80\x7f")),
    silent("infinite-scale", "values.not-finite", lambda d: d.with_data(_QUERY, b"\0\x7c"), base="llama/q8_0"),
    silent("zero-matrix", "values.zero-matrix", lambda d: _zeroed(d, _QUERY)),
    acceptable("zero-output-projection", "values.idle-matrix", lambda d: _zeroed(d, "blk.0.attn_output.weight")),
)
