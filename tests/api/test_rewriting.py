"""`quantize`, `split` and `merge` as a user meets them."""

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, diff, merge, quantize, split
from gguf_conformance.container import TENSOR_TYPES, Tensor, open_model
from gguf_conformance.reference.quantize.encode import ENCODERS
from tests.support.command import command
from tests.support.drafts import Draft, held, u32
from tests.support.quantizers import NORM, VICTIM, weights_of


@pytest.fixture(scope="module")
def draft():
    return Draft.of("llama/plain")


@pytest.fixture
def whole(draft, tmp_path):
    return draft.write(tmp_path / "whole.gguf")


@pytest.fixture
def shards(whole, tmp_path):
    split(whole, tmp_path / "part", max_tensors=10)
    return sorted(tmp_path.glob("part*"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refused(message, folder, function, *arguments, **options):
    before = contents(folder)
    with pytest.raises(ConformanceError, match=message):
        function(*arguments, **options)
    return contents(folder) == before


def test_the_three_commands_give_llama_cpps_file(oracle, whole, tmp_path):
    cut = command(
        "split", "~/whole.gguf", "~/part", "--max-size", "100K", "--no-tensor-first-split", HOME=str(tmp_path)
    )
    first, *_, last = sorted(tmp_path.glob("part*"))
    assert (cut.returncode, open_model(first).files[0].tensors, check(first, strict=True).exit_code) == (0, (), 0)
    assert command("merge", last, tmp_path / "merged.gguf").returncode == 0
    assert (tmp_path / "merged.gguf").read_bytes() == whole.read_bytes()
    finished = command("quantize", last, tmp_path / "ours.gguf", "q4_k")
    assert "of weights fell back, as their rows are not whole blocks: Q4_K to " in finished.stdout
    oracle.ask("quantize", str(whole), str(tmp_path / "theirs.gguf"), "Q4_K_M", 1, timeout=60)
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "theirs.gguf").read_bytes()


def test_the_share_that_fell_back_is_counted_in_weights(draft, tmp_path):
    shapes = {"blk.0.attn_q.weight": (256, 3), "blk.0.attn_k.weight": (64, 3), NORM: (40,)}
    tensors = {
        name: Tensor(name, shape, TENSOR_TYPES["F32"], lambda s=shape: [np.ones(s, "<f4").tobytes()])
        for name, shape in shapes.items()
    }
    report = quantize(Draft(draft.metadata, tensors).write(tmp_path / "a.gguf"), tmp_path / "b.gguf", "Q6_K")
    assert report.notes == (
        "weights by type: Q6_K 76.8%, Q8_0 19.2%, F32 4.0%",
        "19.2% of weights fell back, as their rows are not whole blocks: Q6_K to Q8_0 19.2%",
    )


@pytest.mark.parametrize(
    ("name", "stored", "value", "mix", "message"),
    [
        (VICTIM, "F32", np.nan, "Q8_0", "holds NaN or infinity"),
        (VICTIM, "F16", -np.inf, "Q4_K_M", "holds NaN or infinity"),
        (NORM, "F32", np.inf, "Q8_0", "holds NaN or infinity"),
        (VICTIM, "F32", 65520, "F16", "holds a value of magnitude 65520, past the range of F16"),
        (VICTIM, "BF16", -65536, "F16", "holds a value of magnitude 65536, past the range of F16"),
        (VICTIM, "F32", 1e7, "Q8_0", "holds a value .* past the range of the F16 scales of Q8_0"),
        (VICTIM, "F32", 1e30, "IQ4_NL", "holds a value .* past the range"),
    ],
)
def test_numbers_that_cannot_be_stored_are_errors(draft, tmp_path, name, stored, value, mix, message):
    weights = weights_of(draft.tensors[name]).copy()
    weights[5] = value
    tensor = held(Tensor(name, draft.tensors[name].shape, TENSOR_TYPES[stored], None), ENCODERS[stored](weights))
    source = draft.with_tensor(tensor).write(tmp_path / "a.gguf")
    assert refused(f"{name} {message}", tmp_path, quantize, source, tmp_path / "b.gguf", mix)


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ("iq2_xxs", "IQ2_XXS needs an importance matrix"),
        ("Q2_K_S", "needs an importance matrix"),
        ("NVFP4", "has no encoder here"),
        ("Q9", "there is no type 'Q9'"),
        ("Q1_0", "Q1_0 needs multiples of 128"),
    ],
)
def test_types_that_cannot_be_made_are_refused(whole, tmp_path, mix, message):
    assert refused(message, tmp_path, quantize, whole, tmp_path / "b.gguf", mix)


@pytest.mark.parametrize(("first", "second"), [("BF16", "F16"), ("Q8_0", "Q4_1"), ("Q5_1", "F32")])
def test_other_sources_give_llama_cpps_file(oracle, whole, tmp_path, first, second):
    source, ours, theirs = (tmp_path / name for name in ("a.gguf", "ours.gguf", "theirs.gguf"))
    quantize(whole, source, first)
    if first != "BF16":
        assert refused("pass --allow-requantize", tmp_path, quantize, source, ours, second)
    quantize(source, ours, second, allow_requantize=True)
    oracle.ask("quantize", str(source), str(theirs), second, 1, timeout=60)
    assert ours.read_bytes() == theirs.read_bytes()


def test_byte_order_does_not_change_the_result(draft, whole, tmp_path):
    swapped = {name: held(each, weights_of(each).astype(">f4").tobytes()) for name, each in draft.tensors.items()}
    big = Draft(draft.metadata, swapped).write(tmp_path / "big.gguf", byte_order="big")
    for source in (whole, big):
        quantize(source, source.with_suffix(".out"), "Q4_0", pure=True)
    assert big.with_suffix(".out").read_bytes() == whole.with_suffix(".out").read_bytes()
    assert open_model(big.with_suffix(".out")).tensors[VICTIM].type_name == "Q4_0"


def test_nothing_is_overwritten_without_force_and_an_input_never(whole, shards, tmp_path):
    (tmp_path / "link.gguf").symlink_to(shards[1])
    for function, extra in ((merge, ()), (quantize, ("Q8_0",))):
        assert refused("pass --force", tmp_path, function, shards[0], whole, *extra)
        for out in (shards[-1], tmp_path / "link.gguf"):
            assert refused("part of the input", tmp_path, function, shards[0], out, *extra, force=True)
    assert refused("part of the input", tmp_path, split, shards[1], tmp_path / "part", max_tensors=10, force=True)
    shards[0].unlink()
    assert refused("pass --force", tmp_path, split, whole, tmp_path / "part", max_tensors=10)
    split(whole, tmp_path / "part", max_tensors=10, force=True)
    merge(shards[0], whole, force=True)
    assert diff(whole, shards[0], strict=True).exit_code == 0


def test_damaged_input_is_refused_by_cause(whole, shards, tmp_path):
    out = tmp_path / "out"
    assert refused("nothing to merge", tmp_path, merge, whole, out)
    shards[1].unlink()
    assert refused(f"missing.*{shards[1].name}", tmp_path, merge, shards[0], out)
    whole.write_bytes(whole.read_bytes()[:-100])
    assert refused("whole.gguf", tmp_path, split, whole, out, max_tensors=3)
    whole.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert refused("LFS", tmp_path, quantize, whole, out, "Q8_0")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "give one of"),
        ({"max_tensors": 1, "max_size": 1}, "give one of"),
        ({"max_tensors": 0}, "above 0"),
        ({"max_size": "2"}, "not a size"),
    ],
)
def test_bad_limits_are_refused(whole, tmp_path, limits, message):
    assert refused(message, tmp_path, split, whole, tmp_path / "part", **limits)


def test_an_alignment_of_its_own_survives_as_the_same_model(draft, tmp_path):
    source = draft.keys({"general.alignment": u32(256)}).write(tmp_path / "a.gguf")
    report = split(source, tmp_path / "part", max_size=1)
    assert (len(report.results), "limit is exceeded" in report.notes[0]) == (len(draft.tensors), True)
    assert diff(source, report.results[0].id, strict=True).exit_code == 0


KILLED_MIDWAY = """
import os, signal
from gguf_conformance.container import TensorInfo
read = TensorInfo.chunks
def chunks(self):
    if self.name == "blk.1.ffn_up.weight":
        os.kill(os.getpid(), signal.SIGKILL)
    return read(self)
TensorInfo.chunks = chunks
"""


@pytest.mark.parametrize("arguments", [("quantize", "Q8_0"), ("split", "--max-tensors=2"), ("merge",)])
def test_a_killed_run_leaves_nothing_that_looks_finished(shards, tmp_path, arguments):
    (out := tmp_path / "out").mkdir()
    assert command(arguments[0], shards[0], out / "x.gguf", *arguments[1:], prelude=KILLED_MIDWAY).returncode == -9
    assert {path.suffix for path in out.rglob("*")} == {".partial"}
