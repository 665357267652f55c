"""Hypothesis strategies for GGUF files."""

import hashlib

from hypothesis import strategies as st

from gguf_conformance.container import TENSOR_TYPES, Tensor, Value, ValueType
from tests.support.drafts import Draft


def _integers(bits, signed):
    return st.integers(-(1 << bits - 1), (1 << bits - 1) - 1) if signed else st.integers(0, (1 << bits) - 1)


def _scalars(raw_bytes):
    strings = st.text(max_size=12)
    if raw_bytes:
        strings |= st.binary(max_size=12).map(lambda data: data.decode("utf-8", "surrogateescape"))
    return {
        **{ValueType[f"{sign}{bits}"]: _integers(bits, sign == "I") for sign in "UI" for bits in (8, 16, 32, 64)},
        ValueType.F32: st.floats(width=32, allow_nan=False) | st.just(float("nan")),
        ValueType.F64: st.floats(),
        ValueType.BOOL: st.booleans(),
        ValueType.STRING: strings,
    }


def values(*, exotic):
    """`exotic` adds what gguf-py cannot hold: nested and empty arrays, and strings that are not UTF-8."""
    scalars = _scalars(raw_bytes=exotic).items()
    plain = st.one_of(st.builds(Value, st.just(kind), data) for kind, data in scalars)
    arrays = st.one_of(
        st.builds(Value.array, st.just(kind), st.lists(data, min_size=0 if exotic else 1, max_size=5))
        for kind, data in scalars
    )
    if exotic:
        arrays = st.recursive(
            arrays, lambda inner: st.builds(Value.array, st.just(ValueType.ARRAY), st.lists(inner)), max_leaves=4
        )
    return plain | arrays


names = st.from_regex(r"[a-z][a-z0-9_.]{0,20}", fullmatch=True).filter(lambda name: not name.startswith("general"))


@st.composite
def drafts(draw, *, exotic=True, types=tuple(TENSOR_TYPES)):
    metadata = draw(st.dictionaries(names, values(exotic=exotic), max_size=6))
    if alignment := draw(st.sampled_from([None, 8, 64, 256])):
        metadata["general.alignment"] = Value(ValueType.U32, alignment)
    tensors = {}
    for name in draw(st.lists(names, unique=True, max_size=4)):
        tensor_type = TENSOR_TYPES[draw(st.sampled_from(types))]
        blocks, *rest = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
        shape = (blocks * tensor_type.block_size, *rest)
        data = hashlib.shake_128(name.encode()).digest(tensor_type.byte_count(shape))
        tensors[name] = Tensor(name, shape, tensor_type, lambda data=data: [data])
    return Draft(metadata, tensors)
