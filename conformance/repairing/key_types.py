"""The type of each key that a model may have: those of its declaration, and those that any file may carry."""

import re

from ..architectures.key import Form
from ..architectures.projector import key_type
from ..architectures.registry import view_of
from ..container import Model, ValueType
from ..rules.companions import role_of
from ..rules.encoders import encoders_of
from .typed_values import KeyType

_SOURCE_FIELDS = ("name", "author", "version", "organization", "description", "url", "doi", "uuid", "repo_url")
_GENERAL = {
    "string": (
        f"{' '.join(_SOURCE_FIELDS)} architecture type finetune basename quantized_by size_label license license.name "
        "license.link source.url source.doi source.uuid source.repo_url source.huggingface.repository sampling.sequence"
    ),
    "u32": "alignment file_type quantization_version base_model.count dataset.count",
    "i32": "sampling.top_k sampling.penalty_last_n sampling.mirostat",
    "f32": (
        "sampling.top_p sampling.min_p sampling.xtc_probability sampling.xtc_threshold sampling.temp "
        "sampling.penalty_repeat sampling.mirostat_tau sampling.mirostat_eta"
    ),
    "string[]": "tags languages datasets",
}
_OTHERS = {
    "string": "tokenizer.chat_template tokenizer.huggingface.json tokenizer.rwkv.world",
    "string[]": "tokenizer.chat_templates",
    "u16": "split.no split.count",
    "i32": "split.tensors.count",
}
_BY_ROLE = {
    "adapter": {"string": "adapter.type", "f32": "adapter.lora.alpha"},
    "imatrix": {"string[]": "imatrix.datasets", "u32": "imatrix.chunk_count imatrix.chunk_size"},
    "projector": {
        "string": "clip.projector_type clip.vision.projector_type clip.audio.projector_type",
        "bool": "clip.has_vision_encoder clip.has_audio_encoder",
    },
}
# Keys that hold text, and have a number or a name of the user's in theirs.
_NUMBERED = re.compile(
    rf"general\.(base_model|dataset)\.\d+\.({'|'.join(_SOURCE_FIELDS)})|tokenizer\.chat_template\.\w+", re.ASCII
)


def declared_types(model: Model) -> dict[str, KeyType]:
    role = role_of(model)
    labels = {f"general.{name}": label for label, names in _GENERAL.items() for name in names.split()}
    for table in (_OTHERS, _BY_ROLE.get(role, {})):
        labels |= {name: label for label, names in table.items() for name in names.split()}
    if role == "projector":
        labels |= {each.key(name): key_type(name) for each in encoders_of(model) for name in each.keys}
    found = {name: named for name, label in labels.items() if (named := KeyType.named(label))}
    view = view_of(model)
    for key in view.architecture.keys.values() if role == "model" else ():
        scalar = None if key.form in (Form.PADDED, Form.LIST) else key.type
        item = None if key.form is Form.SCALAR else key.item_type or key.type
        found[view.full_name(key)] = KeyType(scalar, item)
    return found


def type_by_pattern(name: str) -> KeyType | None:
    return KeyType(ValueType.STRING) if _NUMBERED.fullmatch(name) else None
