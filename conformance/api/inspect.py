"""Describe a model without judging it."""

from collections import Counter
from typing import Any

from gguf_conformance.reports.json_format import to_plain

from ..architectures.registry import architecture_name, is_declared
from ..container import FormatError, Value, open_model
from ..errors import DamagedFile
from ..inputs import PathLike, existing_file
from ..rules.subject import Subject

_MOST_ITEMS = 512
# As long as a chat template may be.
_MOST_CHARACTERS = 1 << 20
# For all the text together. Once that is spent, each string keeps only its start.
_ALL_CHARACTERS = 1 << 23
_LEAST_CHARACTERS = 100


def inspect(path: PathLike) -> dict[str, Any]:
    """A model's files, keys, effective hparams and tensors, as JSON data. Long arrays and texts are cut."""
    try:
        model = open_model(existing_file(path))
    except FormatError as error:
        raise DamagedFile(f"{path}: {error}") from None
    subject, first = Subject(model), model.files[0]
    view = subject.view
    hparams = [key for key in view.architecture.keys.values() if key.prefixed and not key.spells and is_declared(view)]
    cut = _Cutter()
    description: dict[str, Any] = to_plain(
        {
            "schema": 1,
            "files": [str(file.path) for file in model.files],
            "missing_files": [str(each) for each in model.missing],
            "version": first.version,
            "byte_order": first.byte_order,
            "alignment": first.alignment,
            "bytes": model.size,
            "architecture": cut(architecture_name(model)),
            "parameters": model.parameter_count,
            "tensor_types": Counter(tensor.type_name for tensor in model.tensors.values()),
            "keys": {
                cut(name): {"type": value.type_label, "value": cut(value)} for name, value in model.metadata.items()
            },
            "effective_hparams": {key.name: cut.texts(subject.effective(key)) for key in hparams},
            "tensors": [
                {"name": cut(tensor.name), "type": tensor.type_name, "shape": tensor.shape, "bytes": tensor.byte_count}
                for tensor in model.tensors.values()
            ],
        }
    )
    return description


class _Cutter:
    """JSON spends up to twelve bytes on a character, and a header may hold 512 MiB of them."""

    def __init__(self) -> None:
        self._left = _ALL_CHARACTERS

    def __call__(self, data: Any) -> Any:
        if not isinstance(data, Value):
            return self.texts(data)
        return self.texts(data.data) if data.item_type is None else [self(item) for item in data.data[:_MOST_ITEMS]]

    def texts(self, data: Any) -> Any:
        """Leaves an array its length."""
        if isinstance(data, tuple | list):
            return [self.texts(item) for item in data]
        if not isinstance(data, str):
            return data
        most = max(min(self._left, _MOST_CHARACTERS), _LEAST_CHARACTERS)
        self._left -= min(len(data), most)
        return data if len(data) <= most else f"{data[:most]}... ({len(data)} characters)"
