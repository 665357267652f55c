"""The suite's own reader and saver as a target: a self-check."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gguf_conformance.reports import Severity

from ..architectures.plugin import Plugin
from ..architectures.registry import architectures, declaring
from ..container import FormatError, Model, open_model, resave
from ..reference.quantize.imatrix import read_imatrix
from ..reference.quantize.model import little_endian_tensors, save_quantized
from ..reference.quantize.overrides import Overrides
from ..reference.shards import group_tensors, write_shards
from ..rules.judge import judge
from .driver import FileDriver, LoadOptions, QuantizeOptions, Refused


class ReferenceDriver(FileDriver):
    """Loads what `check` accepts. It has no tokenizer and runs nothing."""

    model: Model

    def __init__(self, plugins: tuple[Plugin, ...]) -> None:
        # For as long as the worker lives.
        self._declared = ExitStack()
        self._declared.enter_context(declaring(plugins))

    def survey(self) -> dict[str, Any]:
        return {"commit": None, "architectures": dict.fromkeys(architectures(), True)}

    def load(self, path: str, options: LoadOptions) -> dict[str, Any]:
        try:
            self.model = open_model(Path(path))
        except FormatError as error:
            raise Refused(str(error)) from None
        for finding in judge(self.model).findings:
            if finding.severity is Severity.ERROR:
                raise Refused(f"'{finding.items[0].subject}': {finding.message}")
        return {"n_params": self.model.parameter_count}

    def save(self, path: str) -> None:
        resave(self.model, Path(path))

    def quantize(self, source: str, out: str, mix: str, threads: int) -> None:
        self.quantize_with(source, out, mix, threads, QuantizeOptions())

    def quantize_with(self, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None:
        model = open_model(Path(source))
        save_quantized(
            Path(out),
            model.metadata,
            little_endian_tensors(model),
            mix,
            overrides=Overrides(options.tensor_types, options.token_embedding_type, options.output_tensor_type),
            imatrix=read_imatrix(Path(options.imatrix)) if options.imatrix else None,
            requantize=True,
        )

    def split(self, source: str, prefix: str, max_tensors: int) -> None:
        model = open_model(Path(source))
        write_shards(model, group_tensors(model, max_tensors=max_tensors), Path(prefix))

    def merge(self, first_shard: str, out: str) -> None:
        resave(open_model(Path(first_shard)), Path(out))
