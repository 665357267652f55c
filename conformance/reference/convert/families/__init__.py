"""The families of checkpoints that convert, by transformers' `model_type`."""

from collections.abc import Mapping
from typing import Any

from ....errors import UnsupportedCheckpoint
from ..config import Config
from ..family import Family
from . import (
    bert,
    command_r,
    deepseek,
    ernie,
    falcon_h1,
    gemma,
    glm,
    gpt_oss,
    gptneox,
    granite,
    jamba,
    layer_norm,
    lfm2,
    llama,
    llama4,
    llama_like,
    mamba,
    mistral3,
    nemotron_h,
    olmo,
    qwen,
    qwen_experts,
    qwen_vl,
    t5,
)

_MODULES = (
    *(llama, qwen, gemma, deepseek, layer_norm, bert, t5, mamba),
    *(gpt_oss, llama4, mistral3, llama_like, qwen_experts, qwen_vl, glm, ernie, olmo, command_r, gptneox),
    *(granite, nemotron_h, lfm2, jamba, falcon_h1),
)
FAMILIES: dict[str, Family] = {name: family for module in _MODULES for name, family in module.TYPES.items()}

# Multimodal models that pass text to their text model unchanged, and its type where `text_config` names none.
WRAPPERS = {
    **dict.fromkeys(("idefics3", "smolvlm", "llava", "llava_next", "llava_next_video", "vipllava", "voxtral"), "llama"),
    **dict.fromkeys(("llava_onevision", "internvl", "qwen2_audio"), "qwen2"),
    **dict.fromkeys(("aya_vision", "cohere2_vision"), "cohere2"),
    "idefics2": "mistral",
    "lfm2_vl": "lfm2",
    "mistral3": "mistral",
}


def family_of(document: Mapping[str, Any]) -> tuple[Family, Config]:
    """The family, and the text model's config over its defaults."""
    outer = Config(document)
    text = outer.section("text_config")
    name = str(outer.get("model_type") or _type_from_class(outer))
    # transformers ties the head by the outer config's word, where it has one.
    tying = {key: value for key, value in document.items() if key == "tie_word_embeddings" and value is not None}
    if name in WRAPPERS and name not in FAMILIES:
        if not text.values:
            outer.reject("text_config", "the text model's config")
        # The wrapper's other settings are not the text model's. Either config may tie the head.
        name, document = str(text.get("model_type", WRAPPERS[name])), {}
        tying = {} if text.flag("tie_word_embeddings") else tying
    if name not in FAMILIES:
        raise UnsupportedCheckpoint(
            f"config.json: cannot convert model_type '{name}'; known: {', '.join(sorted(FAMILIES))}"
        )
    family, stated = FAMILIES[name], Config({**document, **text.values, **tying})
    while family.sibling and family.sibling[0](stated):
        family = family.sibling[1]
    return family, Config({**family.defaults, **stated.values, **family.respelled(stated)})


def _type_from_class(config: Config) -> str:
    classes = config.get("architectures")
    if not isinstance(classes, list) or not classes:
        config.reject("model_type", "the name of the model's family")
    class_name = str(classes[0])
    return next((name for name in FAMILIES if class_name.lower().startswith(name.replace("_", "") + "for")), class_name)
