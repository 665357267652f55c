"""Write tiny models."""

from pathlib import Path

from gguf_conformance.architectures import ModelView, Use, keys
from gguf_conformance.architectures.registry import ARCHITECTURE_KEY, architectures
from gguf_conformance.container import TENSOR_TYPES, Value, ValueType, save
from gguf_conformance.container.file_types import FILE_TYPE_IDS, QUANTIZATION_VERSION, QUANTIZATION_VERSION_KEY

from .plan import Plan, plan
from .recipes import Recipe
from .vocabularies import CHAT_TEMPLATE
from .weights import tensor_for


def write_model(recipe: Recipe, path: Path, seed: int = 0) -> None:
    planned = plan(recipe.architecture, recipe.variant)
    tensors = [tensor_for(slot, recipe.variant.tensor_type, f"{seed}/{recipe.id}") for slot in planned.slots]
    save(path, metadata_of(recipe, planned), tensors)


def main_model_of(recipe: Recipe, view: ModelView) -> Recipe | None:
    """The main model that a draft model needs beside it, with the same vocabulary."""
    main_model = recipe.architecture.drafts_for
    if main_model is None:
        return None
    variant = main_model.variant(view).but(tokenizer=recipe.variant.tokenizer or recipe.architecture.tokenizer)
    return Recipe(architectures()[main_model.architecture], variant)


def metadata_of(recipe: Recipe, planned: Plan) -> dict[str, Value]:
    described = recipe.variant.keys >= Use.PLAIN
    metadata = {ARCHITECTURE_KEY: Value(ValueType.STRING, recipe.architecture.name)}
    if described:
        metadata |= {
            "general.type": Value(ValueType.STRING, "model"),
            # Not the architecture's name: some words in this key change tokenization.
            "general.name": Value(ValueType.STRING, f"Tiny model ({recipe.variant.name})"),
            "general.license": Value(ValueType.STRING, "mit"),
            "general.file_type": Value(ValueType.U32, _file_type(recipe.variant.tensor_type)),
        }
    if TENSOR_TYPES[recipe.variant.tensor_type].is_quantized:
        metadata[QUANTIZATION_VERSION_KEY] = Value(ValueType.U32, QUANTIZATION_VERSION)
    metadata |= planned.metadata()
    if described and planned.view.reads(keys.TOKENS):
        metadata["tokenizer.chat_template"] = Value(ValueType.STRING, CHAT_TEMPLATE)
    return metadata


def _file_type(tensor_type: str) -> int:
    """Q4_K is no mix; Q4_K_S is the one nearest to it."""
    return FILE_TYPE_IDS[tensor_type if tensor_type in FILE_TYPE_IDS else f"{tensor_type}_S"]
