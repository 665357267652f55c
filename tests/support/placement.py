"""The llama.cpp driver, noting where ggml's scheduler puts each matrix product. This runs in the worker."""

import re
from dataclasses import replace
from pathlib import Path

from gguf_conformance.targets.discovery import find_target
from gguf_conformance.targets.llama.driver import LlamaDriver
from gguf_conformance.targets.llama.header import FUNCTIONS, write_bindings


class WatchedLlama(LlamaDriver):
    def __init__(self, bindings, folder, log):
        super().__init__(bindings, folder)
        lib, seen, make_context = self.lib, set(), self.lib.llama_init_from_model

        @lib.ffi.callback("bool(struct ggml_tensor *, bool, void *)")
        def watch(tensor, _is_asking, _data):
            is_product = tensor.op in (lib.GGML_OP_MUL_MAT, lib.GGML_OP_MUL_MAT_ID)
            if is_product and (buffer := lib.text(lib.ggml_backend_buffer_name(tensor.buffer))) not in seen:
                seen.add(buffer)
                with open(log, "a") as stream:
                    print(buffer, file=stream)
            return False

        def make_watched_context(model, params):
            params.cb_eval = params.cb_eval or watch
            return make_context(model, params)

        lib.llama_init_from_model = make_watched_context


def watched(build, folder):
    """A build as a target, and a function that gives the buffers that have held products since it was last called."""
    target, log = find_target(str(build), folder), Path(folder, "buffers.txt")
    bindings, libraries = target.arguments
    functions = re.compile(f"{FUNCTIONS.pattern}|ggml_backend_buffer_name|struct ggml_tensor")
    write_bindings(build / "include", Path(bindings), functions)

    def buffers():
        names = set(log.read_text().split())
        log.unlink()
        return names

    return replace(target, driver=f"{__name__}:WatchedLlama", arguments=(bindings, libraries, str(log))), buffers
