"""Fill an architecture's slots from a family's origins."""

from collections.abc import Collection, Mapping
from typing import Any

from ...architectures import UNCHECKED, Key, ModelView, Slot
from ...architectures.inventory import slots
from ...architectures.registry import ARCHITECTURE_KEY, architectures
from ...architectures.view import StoredProvider
from ...container import Value, ValueType
from ...errors import ConformanceError
from .config import Config
from .family import Absent, Family, Request, Store
from .store import saved_name
from .weights import Weights


class _Planned(StoredProvider):
    def __init__(
        self, metadata: Mapping[str, Value], shapes: Mapping[str, tuple[int, ...]], layouts: Collection[str]
    ) -> None:
        super().__init__(metadata, shapes)
        self._layouts = layouts

    def chooses(self, layout: str, name: str) -> bool:
        return layout in self._layouts


def encode_keys(architecture: str, values: Mapping[Key[Any], Any]) -> dict[str, Value]:
    """Leaves out None, and keys that the architecture does not read."""
    declared = architectures()[architecture].keys
    return {ARCHITECTURE_KEY: Value(ValueType.STRING, architecture)} | {
        f"{architecture}.{key.name}" if key.prefixed else key.name: declared[key.name].encode(value)
        for key, value in values.items()
        if value is not None and key.name in declared
    }


def fill_slots(
    family: Family,
    config: Config,
    metadata: Mapping[str, Value],
    store: Store,
    *,
    only_needed: bool = False,
    needs_head: bool = True,
) -> tuple[ModelView, dict[Slot, Weights]]:
    """Raises `KeyFault` for hparams that the loader refuses, and `ConformanceError` for a missing tensor."""
    shapes: dict[str, tuple[int, ...]] = {}
    model = ModelView(architectures()[family.architecture], _Planned(metadata, shapes, family.layouts(config)))
    filled, missing = {}, []
    needs_own_head = needs_head and family.has_head and not config.flag("tie_word_embeddings")
    for slot in slots(model):
        is_untied_head = slot.name == "output.weight" and needs_own_head
        is_needed = slot.need <= UNCHECKED or is_untied_head or family.needs(config, slot)
        if only_needed and not is_needed:
            continue
        try:
            filled[slot] = _fill(family, config, model, store, slot)
            shapes[slot.name] = slot.shape
        except Absent as absent:
            if is_needed:
                name = saved_name(family, absent.args[0]) if absent.args else slot.name
                missing.append(f"{name} (tie_word_embeddings is false)" if is_untied_head else name)
    if missing:
        raise ConformanceError(f"the checkpoint lacks tensors that config.json calls for: {abridged(missing)}")
    return model, filled


def abridged(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _fill(family: Family, config: Config, model: ModelView, store: Store, slot: Slot) -> Weights:
    # T5's blocks keep the `enc.` or `dec.` before them.
    name = slot.name.replace(f"blk.{slot.block}.", "")
    stem, _, ending = name.rpartition(".")
    if name in family.tensors:
        origin, suffix = family.tensors[name], ""
    elif stem in family.tensors and ending in ("weight", "bias"):
        origin, suffix = family.tensors[stem], f".{ending}"
    else:
        raise Absent
    prefix = "" if slot.block is None else family.prefix(slot.block, model.main_block_count)
    request = Request(store, config, model, slot.shape[::-1], prefix, suffix)
    weights = request.take(origin) if isinstance(origin, str) else origin(request)
    return weights.reshaped(*request.shape)
