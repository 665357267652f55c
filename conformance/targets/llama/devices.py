"""The ggml devices of a build, and how a model is put on one. This runs in the worker."""

from typing import Any

from .library import Library

# More than any model has. Not every build takes a negative count to mean all.
_EVERY_BLOCK = 1 << 20


class Devices:
    def __init__(self, lib: Library) -> None:
        self._lib = lib
        every = map(lib.ggml_backend_dev_get, range(lib.ggml_backend_dev_count()))
        # llama.cpp uses an accelerator, such as BLAS, as a part of the CPU, and puts no block on one.
        self._by_name = {
            str(lib.text(lib.ggml_backend_dev_name(device))): device
            for device in every
            if lib.ggml_backend_dev_type(device) != lib.GGML_BACKEND_DEVICE_TYPE_ACCEL
        }
        # A model's parameters point at one of these lists, each of which ends in NULL.
        self._alone = {name: lib.ffi.new("ggml_backend_dev_t[2]", [each]) for name, each in self._by_name.items()}
        self._none = lib.ffi.new("ggml_backend_dev_t[1]")

    def descriptions(self) -> dict[str, str]:
        describe = self._lib.ggml_backend_dev_description
        return {name: (self._lib.text(describe(device)) or "").strip() for name, device in self._by_name.items()}

    def place(self, params: Any, name: str | None) -> None:
        """Set a model's parameters so that all its blocks are on that device, or without a name on the CPU."""
        if name is None:
            # With no blocks offloaded, llama.cpp would still lend a large batch to any device that the model lists.
            params.devices, params.n_gpu_layers = self._none, 0
        elif name in self._alone:
            params.devices, params.n_gpu_layers = self._alone[name], _EVERY_BLOCK
        else:
            raise LookupError(f"the device {name} is no longer there")
