"""`quantize` with an importance matrix, and with types in place of the mix's."""

import struct
import subprocess

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, quantize
from gguf_conformance.container import open_model
from gguf_conformance.generators.imatrices import imatrix_for
from gguf_conformance.reference.quantize import transcode
from gguf_conformance.reference.quantize.imatrix import read_imatrix
from gguf_conformance.targets.driver import QuantizeOptions
from tests.support.command import command
from tests.support.drafts import Draft, held, zeros
from tests.support.quantizers import weights_of

DENSE, EXPERTS = "blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight"
SHAPES = {"token_embd.weight": (256, 2), DENSE: (256, 3), "blk.0.attn_k.weight": (96, 2), EXPERTS: (256, 5, 6)}


@pytest.fixture(scope="module")
def draft():
    """The quantizer reads no shapes from the keys."""
    random = np.random.default_rng(0)
    tensors = (
        held(zeros(name, shape), random.standard_normal(shape, "f4").tobytes()) for name, shape in SHAPES.items()
    )
    return Draft(Draft.of("llama/moe").metadata, {}).with_tensor(*tensors)


@pytest.fixture
def model(draft, tmp_path):
    return draft.write(tmp_path / "model.gguf")


@pytest.fixture
def matrix(tmp_path):
    return imatrix_for(SHAPES, unreached=[1]).write(tmp_path / "matrix.gguf")


TRAILER = struct.pack("<ii8s", 7, 8, b"some.txt")


def old_format(entries, trailer=TRAILER):
    body = (
        struct.pack(f"<i{len(name)}sii", len(name), name.encode(), calls, len(sums)) + sums.astype("<f4").tobytes()
        for name, calls, sums in entries
    )
    return struct.pack("<i", len(entries)) + b"".join(body) + trailer


OLD = [(DENSE, 7, np.arange(256)), (EXPERTS, 0, np.arange(1536) % 300)]


def test_each_expert_takes_its_own_columns_across_pieces(oracle, model, matrix, tmp_path, monkeypatch):
    monkeypatch.setattr(transcode, "_PIECE_WEIGHTS", 2000)
    quantize(model, tmp_path / "ours.gguf", "Q5_0", imatrix=matrix)
    options = QuantizeOptions(activations=tuple((k, v.tobytes()) for k, v in read_imatrix(matrix).activations.items()))
    assert (
        oracle.ask("quantize_with", str(model), str(tmp_path / "theirs.gguf"), "Q5_0", 1, options, timeout=60) is None
    )
    ours, theirs = (open_model(tmp_path / name) for name in ("ours.gguf", "theirs.gguf"))
    assert ours.tensor_hashes == theirs.tensor_hashes
    added = {key: value.data for key, value in ours.metadata.items() if key not in theirs.metadata}
    stated = {"file": "matrix.gguf", "dataset": "calibration.txt", "entries_count": 3, "chunks_count": 3}
    assert added == {f"quantize.imatrix.{key}": value for key, value in stated.items()}


def test_sums_become_means_and_an_unreached_expert_is_even(matrix, tmp_path):
    stored, experts = Draft.read(matrix), read_imatrix(matrix).activations[EXPERTS].reshape(6, 256)
    sums, counts = (np.frombuffer(stored.data(f"{EXPERTS}.{part}"), "<f4") for part in ("in_sum2", "counts"))
    assert (counts[1], set(experts[1]), experts[2, 0]) == (0, {1}, sums[512] / counts[2])
    assert check(matrix).exit_code == 0
    (tmp_path / "old.dat").write_bytes(old_format(OLD, trailer=b""))
    old = read_imatrix(tmp_path / "old.dat")
    assert (old.activations[DENSE][14], old.activations[EXPERTS][14], len(old.labels)) == (2, 14, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["matrix.gguf", "old.dat", "bare.dat"])
def test_the_command_gives_llama_quantizes_file(llama_tools, model, matrix, tmp_path, name):
    (tmp_path / "old.dat").write_bytes(old_format(OLD))
    (tmp_path / "bare.dat").write_bytes(old_format(OLD, trailer=b""))
    flags = ["--tensor-type", "ATTN_Q=q3_k", "--tensor-type", "attn=q5_k", "--token-embedding-type", "q4_1"]
    flags += ["--output-tensor-type", "f16"]
    # b9222 stores the matrix's path as it was given, and later builds store its name.
    theirs = [llama_tools / "llama-quantize", "--imatrix", name, *flags, model, "theirs.gguf", "IQ4_XS", "1"]
    subprocess.run(theirs, cwd=tmp_path, check=True, capture_output=True)
    assert (
        command("quantize", "--imatrix", tmp_path / name, *flags, model, tmp_path / "ours.gguf", "IQ4_XS").returncode
        == 0
    )
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "theirs.gguf").read_bytes()


def test_what_had_no_effect_is_noted(model, tmp_path):
    partial = imatrix_for({DENSE: SHAPES[DENSE]}).write(tmp_path / "partial.gguf")
    options = {"token_embedding_type": "f16", "output_tensor_type": "q8_0", "imatrix": partial}
    report = quantize(
        model, tmp_path / "a.gguf", "Q4_0", tensor_type=["attn=q5_0", "attn_q=q8_0", "atn=f16"], **options
    )
    assert [note.partition(":")[0] for note in report.notes[2:]] == [
        "--tensor-type 'attn_q' decided nothing",
        "--tensor-type 'atn' decided nothing",
        "--output-tensor-type decided nothing",
        "the importance matrix lacks 2 of 3 tensors, quantized without it",
    ]


@pytest.mark.parametrize(("zeros_at", "is_garbled"), [(32, True), (224, False)])
def test_the_blocks_that_iq3_s_garbles_are_noted(draft, tmp_path, zeros_at, is_garbled):
    weights = weights_of(draft.tensors[DENSE]).copy()
    weights[zeros_at : zeros_at + 32] = 0
    model = draft.with_data(DENSE, weights.tobytes()).write(tmp_path / "model.gguf")
    report = quantize(model, tmp_path / "out.gguf", "Q8_0", tensor_type="attn_q=iq3_s")
    misses = (weights_of(Draft.read(tmp_path / "out.gguf").tensors[DENSE]) - weights)[:256]
    assert (misses.std() > 0.8) == is_garbled
    assert [note.partition(",")[0] for note in report.notes[2:]] == [
        f"{DENSE} is damaged in 1 of its blocks"
    ] * is_garbled


def spoilt(**parts):
    sound = imatrix_for(SHAPES)
    return sound.with_tensor(
        *(
            held(zeros(f"{DENSE}.{part}", (len(values),)), np.array(values, "<f4").tobytes())
            for part, values in parts.items()
        )
    )


@pytest.mark.parametrize(
    ("mix", "given", "options", "message"),
    [
        ("IQ1_S", None, {}, "IQ1_S needs an importance matrix"),
        ("Q8_0", None, {"tensor_type": "attn_q=iq2_s"}, f"{DENSE} needs an importance matrix to be IQ2_S; pass one"),
        (
            "Q2_K_S",
            imatrix_for({DENSE: (256, 3)}),
            {},
            f"{EXPERTS} needs an importance matrix to be Q2_K; this one has",
        ),
        ("Q8_0", spoilt(), {"token_embedding_type": "iq2_xs"}, "token_embd.weight needs an importance matrix"),
        ("Q4_0", imatrix_for({EXPERTS: (256, 5, 4)}), {}, "1024 values .* needs 1536, 256 for each of 6 experts"),
        ("Q4_0", imatrix_for({"blk.9.a.weight": (2, 2)}), {}, "names none of this model's weights"),
        ("Q4_0", spoilt(in_sum2=[np.nan] * 256), {}, f"{DENSE} is negative, NaN or infinite"),
        ("Q4_0", spoilt(in_sum2=[-1] * 256), {}, f"{DENSE} is negative, NaN or infinite"),
        ("Q4_0", spoilt(counts=[1, 1, 1]), {}, "not one count for each expert"),
        ("Q4_0", spoilt().without(f"{DENSE}.counts"), {}, f"needs the tensor {DENSE}.counts"),
        ("Q4_0", spoilt().keys({"imatrix.chunk_size": None}), {}, "needs the key imatrix.chunk_size"),
        ("Q4_0", Draft({}, {}), {}, "holds no sums of activations"),
        ("Q4_0", old_format(OLD)[:500], {}, "cut or damaged at byte 35"),
        ("Q4_0", b"<html>404</html>", {}, "not GGUF, and in the older format"),
        ("Q4_0", b"GGUF", {}, "not a usable importance matrix"),
        ("Q4_0", None, {"imatrix": "absent.gguf"}, "absent.gguf does not exist"),
        ("Q4_0", None, {"tensor_type": "attn_v"}, "takes PATTERN=TYPE"),
        ("Q4_0", None, {"tensor_type": "attn_(=q8_0"}, "does not begin with a regular expression"),
        ("Q4_0", None, {"tensor_type": "[[:digit:]]=q8_0"}, "named class of characters"),
        ("Q4_0", None, {"tensor_type": "attn=q4_k_m"}, "no tensor type 'q4_k_m'"),
        ("Q4_0", None, {"output_tensor_type": "nvfp4"}, "--output-tensor-type: NVFP4 has no encoder"),
    ],
)
def test_bad_input_is_refused_before_any_output(model, tmp_path, mix, given, options, message):
    if given is not None:
        path = tmp_path / "given"
        path.write_bytes(given) if isinstance(given, bytes) else given.write(path)
        options = {**options, "imatrix": path}
    before = set(tmp_path.iterdir())
    with pytest.raises(ConformanceError, match=message):
        quantize(model, tmp_path / "out.gguf", mix, **options)
    assert set(tmp_path.iterdir()) == before


def test_a_cut_gguf_matrix_is_refused(model, matrix, tmp_path):
    matrix.write_bytes(matrix.read_bytes()[:-500])
    with pytest.raises(ConformanceError, match="not a usable importance matrix"):
        quantize(model, tmp_path / "out.gguf", "Q4_0", imatrix=matrix)


def test_an_embedding_has_no_fallback(tmp_path):
    model = Draft.of("llama/plain").write(tmp_path / "model.gguf")
    with pytest.raises(ConformanceError, match="has rows of 48, and Q4_K needs multiples of 256"):
        quantize(model, tmp_path / "out.gguf", "Q8_0", token_embedding_type="q4_k")


def test_the_matrix_is_never_overwritten(model, matrix):
    with pytest.raises(ConformanceError, match="part of the input"):
        quantize(model, matrix, "Q4_0", imatrix=matrix, force=True)
