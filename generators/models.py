"""Write tiny models."""

from pathlib import Path

from gguf_conformance.architectures import Shape, Use, keys
from gguf_conformance.architectures.registry import ARCHITECTURE_KEY, architectures
from gguf_conformance.container import TENSOR_TYPES, Value, ValueType, save
from gguf_conformance.container.file_types import FILE_TYPE_IDS, QUANTIZATION_VERSION, QUANTIZATION_VERSION_KEY

from .cases import Case
from .plan import Plan, plan
from .vocabularies import CHAT_TEMPLATE
from .weights import tensor_for


def write_model(case: Case, path: Path, seed: int = 0) -> None:
    planned = plan(case.architecture, case.variant)
    tensors = [tensor_for(slot, case.variant.tensor_type, f"{seed}/{case.id}") for slot in planned.slots]
    save(path, metadata_of(case, planned), tensors)


def companion_of(case: Case, shape: Shape) -> Case | None:
    """The main model that a draft model needs beside it, with the same vocabulary."""
    companion = case.architecture.companion
    if companion is None:
        return None
    variant = companion.variant(shape).but(tokenizer=case.variant.tokenizer or case.architecture.tokenizer)
    return Case(architectures()[companion.architecture], variant)


def metadata_of(case: Case, planned: Plan) -> dict[str, Value]:
    described = case.variant.keys >= Use.PLAIN
    metadata = {ARCHITECTURE_KEY: Value(ValueType.STRING, case.architecture.name)}
    if described:
        metadata |= {
            "general.type": Value(ValueType.STRING, "model"),
            # Not the architecture's name: some words in this key change tokenization.
            "general.name": Value(ValueType.STRING, f"Tiny model ({case.variant.name})"),
            "general.license": Value(ValueType.STRING, "mit"),
            "general.file_type": Value(ValueType.U32, _file_type(case.variant.tensor_type)),
        }
    if TENSOR_TYPES[case.variant.tensor_type].is_quantized:
        metadata[QUANTIZATION_VERSION_KEY] = Value(ValueType.U32, QUANTIZATION_VERSION)
    metadata |= planned.metadata()
    if described and planned.shape.reads(keys.TOKENS):
        metadata["tokenizer.chat_template"] = Value(ValueType.STRING, CHAT_TEMPLATE)
    return metadata


def _file_type(tensor_type: str) -> int:
    """Q4_K is no mix; Q4_K_S is the one nearest to it."""
    return FILE_TYPE_IDS[tensor_type if tensor_type in FILE_TYPE_IDS else f"{tensor_type}_S"]
