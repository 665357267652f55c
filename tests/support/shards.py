from gguf_conformance.container import Value, ValueType
from tests.support.drafts import Draft


def write_shards(draft, folder, sizes, prefix="model"):
    """Shards as llama-gguf-split names and numbers them, with this many tensors in each but the last."""
    names, count, paths = list(draft.tensors), len(sizes) + 1, []
    for number, size in enumerate([*sizes, len(names)]):
        own, names = names[:size], names[size:]
        split = {
            "split.no": Value(ValueType.U16, number),
            "split.count": Value(ValueType.U16, count),
            "split.tensors.count": Value(ValueType.I32, len(draft.tensors)),
        }
        shard = Draft((draft.metadata if number == 0 else {}) | split, {name: draft.tensors[name] for name in own})
        paths.append(shard.write(folder / f"{prefix}-{number + 1:05d}-of-{count:05d}.gguf"))
    return paths
