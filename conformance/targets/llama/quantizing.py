"""Call a build's `llama_model_quantize`. This runs in the worker."""

import os
from typing import Any

from ..driver import CannotDo, QuantizeOptions, Refused
from .library import Library


def quantize(lib: Library, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None:
    ffi = lib.ffi
    params = ffi.new("llama_model_quantize_params *", lib.llama_model_quantize_default_params())
    params.ftype = getattr(lib, "LLAMA_FTYPE_ALL_F32" if mix == "F32" else f"LLAMA_FTYPE_MOSTLY_{mix}")
    params.nthread, params.allow_requantize = threads, True
    if options.token_embedding_type:
        params.token_embedding_type = getattr(lib, f"GGML_TYPE_{options.token_embedding_type}")
    if options.output_tensor_type:
        params.output_tensor_type = getattr(lib, f"GGML_TYPE_{options.output_tensor_type}")
    # cffi frees what Python no longer refers to, so these must outlive the call.
    entries = [
        (ffi.new("char[]", name.encode()), ffi.from_buffer("float[]", data), len(data) // 4)
        for name, data in options.activations
    ]
    patterns = [
        (ffi.new("char[]", pattern.encode()), getattr(lib, f"GGML_TYPE_{name}"))
        for pattern, name in options.tensor_types
    ]
    arrays = {
        "imatrix": entries and _terminated(ffi, "llama_model_imatrix_data", entries),
        "tt_overrides": patterns and _terminated(ffi, "llama_model_tensor_override", patterns),
    }
    for field, array in arrays.items():
        if array:
            setattr(params, field, array)
    if lib.llama_model_quantize(os.fsencode(source), os.fsencode(out), params):
        raise Refused("llama_model_quantize failed")


def _terminated(ffi: Any, struct: str, items: list[Any]) -> Any:
    """An array whose last item has a null name. Older builds take C++ containers in its place."""
    if struct not in ffi.list_types()[1]:
        raise CannotDo(f"this build has neither llama-quantize nor struct {struct}")
    return ffi.new(f"struct {struct}[]", [*items, (ffi.NULL,)])
