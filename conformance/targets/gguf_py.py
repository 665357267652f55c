"""llama.cpp's Python package, gguf, as a target: a reader and a writer, with no runtime."""

from typing import Any

import gguf

from .driver import FileDriver, LoadOptions, Refused


class GgufPyDriver(FileDriver):
    reader: gguf.GGUFReader

    def load(self, path: str, options: LoadOptions) -> dict[str, Any]:
        try:
            self.reader = gguf.GGUFReader(path)
        except Exception as error:
            # It has no error of its own, so any exception is how it refuses.
            raise Refused(f"{type(error).__name__}: {error}") from None
        return {"n_params": sum(int(tensor.n_elements) for tensor in self.reader.tensors)}

    def save(self, path: str) -> None:
        try:
            self._copy(gguf.GGUFWriter(path, "", endianess=self.reader.endianess))
        except Exception as error:
            raise Refused(f"{type(error).__name__}: {error}") from None

    def _copy(self, writer: gguf.GGUFWriter) -> None:
        writer.kv_data[0].clear()
        writer.data_alignment = int(self.reader.alignment)
        for name, field in self.reader.fields.items():
            # The reader presents the header's own numbers as keys.
            if not name.startswith("GGUF."):
                writer.add_key_value(name, field.contents(), field.types[0], next(iter(field.types[1:]), None))
        for tensor in self.reader.tensors:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def unload(self) -> None:
        vars(self).pop("reader", None)
