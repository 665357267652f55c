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


def inspect(path: PathLike) -> dict[str, Any]:
    """A model's files, keys, effective hparams and tensors, as JSON data. Long arrays are cut to 512 items."""
    try:
        model = open_model(existing_file(path))
    except FormatError as error:
        raise DamagedFile(f"{path}: {error}") from None
    subject, first = Subject(model), model.files[0]
    view = subject.view
    hparams = [key for key in view.architecture.keys.values() if key.prefixed and not key.spells and is_declared(view)]
    description: dict[str, Any] = to_plain(
        {
            "schema": 1,
            "files": [str(file.path) for file in model.files],
            "missing_files": [str(each) for each in model.missing],
            "version": first.version,
            "byte_order": first.byte_order,
            "alignment": first.alignment,
            "bytes": model.size,
            "architecture": architecture_name(model),
            "parameters": model.parameter_count,
            "tensor_types": Counter(tensor.type_name for tensor in model.tensors.values()),
            "keys": {name: _describe(value) for name, value in model.metadata.items()},
            "effective_hparams": {key.name: subject.effective(key) for key in hparams},
            "tensors": [
                {"name": tensor.name, "type": tensor.type_name, "shape": tensor.shape, "bytes": tensor.byte_count}
                for tensor in model.tensors.values()
            ],
        }
    )
    return description


def _describe(value: Value) -> dict[str, Any]:
    data = value.plain()
    return {"type": value.type_label, "value": data if value.item_type is None else data[:_MOST_ITEMS]}
