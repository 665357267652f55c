"""The families of checkpoints that convert, by transformers' `model_type`."""

from collections.abc import Mapping
from typing import Any

from ....errors import UnsupportedCheckpoint
from ..config import Config
from ..family import Family
from . import deepseek, gemma, layer_norm, llama, mamba, qwen

FAMILIES: dict[str, Family] = {
    name: family
    for module in (llama, qwen, gemma, deepseek, layer_norm, mamba)
    for name, family in module.TYPES.items()
}


def family_of(document: Mapping[str, Any]) -> tuple[Family, Config]:
    """The family, and the text model's config over its defaults."""
    outer = Config(document)
    text = outer.section("text_config")
    name = str(outer.get("model_type") or _type_from_class(outer))
    if name not in FAMILIES:
        raise UnsupportedCheckpoint(
            f"config.json: cannot convert model_type '{name}'; known: {', '.join(sorted(FAMILIES))}"
        )
    # transformers ties the head by the outer config's word, where it has one.
    tying = {key: value for key, value in document.items() if key == "tie_word_embeddings" and value is not None}
    config = Config({**FAMILIES[name].defaults, **document, **text.values, **tying})
    is_embedding_gemma = name == "gemma3_text" and config.get("use_bidirectional_attention") is True
    return gemma.EMBEDDING_GEMMA if is_embedding_gemma else FAMILIES[name], config


def _type_from_class(config: Config) -> str:
    classes = config.get("architectures")
    if not isinstance(classes, list) or not classes:
        config.reject("model_type", "the name of the model's family")
    class_name = str(classes[0])
    return next((name for name in FAMILIES if class_name.lower().startswith(name.replace("_", "") + "for")), class_name)
