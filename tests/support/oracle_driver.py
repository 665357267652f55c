"""The llama.cpp driver, with the further calls that tests use as oracles. This runs in the worker."""

import os
from array import array
from math import isfinite, sqrt

from gguf_conformance.targets.driver import Refused
from gguf_conformance.targets.llama.driver import LlamaDriver

FUNCTIONS = (
    r"llama_model_init_from_user|gguf_(init_from_file|free)|ggml_(get_name|type_name|type_size|blck_size|quantize_chunk)"
    r"|ggml_validate_row_data|ggml_get_type_traits|struct ggml_tensor"
)


class OracleDriver(LlamaDriver):
    def _read_header(self, path):
        # cffi zeroes a new struct, but not the fields that a dict argument leaves out. ggml writes through `ctx`.
        params = self.lib.ffi.new("struct gguf_init_params *", {"no_alloc": True})
        return self.lib.gguf_init_from_file(os.fsencode(path), params[0])

    def wanted_tensors(self, path):
        """The name and shape of every tensor that the loader asks for, given a file's keys alone."""
        lib, found = self.lib, {}

        @lib.ffi.callback("void(struct ggml_tensor *, void *)")
        def note(tensor, _):
            # `ne` follows the type and the buffer pointer.
            found[lib.text(lib.ggml_get_name(tensor))] = tuple(lib.ffi.cast("int64_t *", tensor)[2:6])

        metadata = self._read_header(path)
        params = lib.llama_model_default_params()
        params.load_mtp = True
        model = lib.llama_model_init_from_user(metadata, note, lib.ffi.NULL, params)
        lib.gguf_free(metadata)
        if not model:
            raise Refused("llama_model_init_from_user failed")
        lib.llama_model_free(model)
        return found

    def routing_margin(self, evaluation):
        """The least gap between a chosen expert's score and the next, over the spread of that router's scores."""
        lib, gaps = self.lib, []

        @lib.ffi.callback("bool(struct ggml_tensor *, bool, void *)")
        def watch(tensor, is_asking, _):
            # A router's choice is a view of the start of each row of a sort.
            order = tensor.view_src
            if is_asking:
                is_choice = order and order.op == lib.GGML_OP_ARGSORT and tensor.src[0] == order
                return bool(
                    is_choice and tensor.op == lib.GGML_OP_VIEW and tensor.ne[0] < order.ne[0] and order.ne[2] == 1
                )
            width, used = order.ne[0], tensor.ne[0]
            scores = array("f", lib.ffi.buffer(order.src[0].data, 4 * width * order.ne[1])[:])
            finite = list(filter(isfinite, scores))
            spread = sqrt(sum(each * each for each in finite) / len(finite) - (sum(finite) / len(finite)) ** 2)
            rows = (sorted(scores[at : at + width], reverse=True) for at in range(0, len(scores), width))
            gaps.extend((row[used - 1] - row[used]) / spread for row in rows)
            return True

        self._evaluate(evaluation, cb_eval=watch)
        return min(gaps, default=None)

    def parses(self, path):
        context = self._read_header(path)
        if context:
            self.lib.gguf_free(context)
        return bool(context)

    def tensor_types(self):
        lib = self.lib
        return {
            index: (lib.text(lib.ggml_type_name(index)), lib.ggml_blck_size(index), lib.ggml_type_size(index))
            for index in range(lib.GGML_TYPE_COUNT)
        }

    def quantized(self, type_id, weights, activations=None):
        """As one row, or as rows of the width of `activations`."""
        lib, out = self.lib, bytearray(len(weights))
        source, target = lib.ffi.from_buffer("float[]", weights), lib.ffi.from_buffer(out)
        columns = lib.ffi.from_buffer("float[]", activations) if activations else lib.ffi.NULL
        width = len(activations or weights) // 4
        return bytes(out[: lib.ggml_quantize_chunk(type_id, source, target, 0, len(source) // width, width, columns)])

    def dequantized(self, type_id, data):
        lib = self.lib
        count = len(data) // lib.ggml_type_size(type_id) * lib.ggml_blck_size(type_id)
        out = bytearray(4 * count)
        # `to_float` follows the name, three sizes and a flag.
        address = lib.ffi.cast("void **", lib.ggml_get_type_traits(type_id))[5]
        to_float = lib.ffi.cast("void(*)(void *, void *, int64_t)", address)
        to_float(lib.ffi.from_buffer(data), lib.ffi.from_buffer(out), count)
        return bytes(out)

    def is_valid_data(self, type_id, data):
        return self.lib.ggml_validate_row_data(type_id, self.lib.ffi.from_buffer(data), len(data))
