"""Projectors and importance matrices: what findings name, and the sound files that look faulty."""

import json
import struct
from dataclasses import replace

import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.container import Value, ValueType
from gguf_conformance.generators.drafts import ones
from gguf_conformance.generators.faults.companions import adapter, imatrix
from gguf_conformance.generators.faults.projectors import FATAL, projector
from tests.support.drafts import Draft, text, u32, zeros
from tests.support.findings import subjects, warnings

COUNT, TYPE, YES = "clip.vision.block_count", "clip.projector_type", Value(ValueType.BOOL, True)
FUSED = {"weight": (32, 96), "bias": (96,)}


@pytest.fixture(scope="module")
def model():
    return Draft.of("llama/bpe")


@pytest.fixture(scope="module")
def sound(model):
    return projector(model)


@pytest.fixture
def judged(tmp_path):
    """The result for a companion, from its header, beside a model if one is given."""

    def judge(companion, model=None):
        files = [each.write(tmp_path / f"{name}.gguf") for name, each in enumerate((companion, model)) if each]
        return check(files, depth="header").results[0]

    return judge


def as_llava(sound, output=48):
    head = ones("mm.0.weight", (32, 8)), ones("mm.0.bias", (8,)), ones("mm.2.weight", (8, output))
    return sound.keys({TYPE: text("mlp")}).with_tensor(*head, ones("mm.2.bias", (output,)))


def as_qwen3_vl(sound, output, deepstack):
    fused = [ones(f"v.blk.{i}.attn_qkv.{part}", shape) for i in range(3) for part, shape in FUSED.items()]
    extra = [ones(f"v.deepstack.{i}.{part}.weight", (8,)) for i in deepstack for part in ("norm", "fc1", "fc2")]
    second_frame = replace(sound.tensors["v.patch_embd.weight"], name="v.patch_embd.weight.1")
    return as_llava(sound, output).keys({TYPE: text("qwen3vl_merger")}).with_tensor(second_frame, *fused, *extra)


def with_audio(sound, output=48):
    """Gemma 4's encoder without blocks, beside the vision encoder."""
    common = {name.replace("vision", "audio"): value for name, value in sound.metadata.items()}
    own = {"clip.audio.block_count": u32(0), "clip.audio.num_mel_bins": u32(640), "clip.has_vision_encoder": YES}
    types = {TYPE: None, "clip.vision.projector_type": text("idefics3"), "clip.audio.projector_type": text("gemma4ua")}
    return sound.keys(common | own | types).with_tensor(ones("mm.a.input_projection.weight", (8, output)))


def test_several_faults_are_each_named_in_one_pass(sound, judged):
    for name in ("unknown-type", "block-missing", "without-patch-size", "without-image-mean"):
        sound = FATAL[name][1](sound)
    result = judged(sound)
    assert subjects(result) == {
        "projector.type": [TYPE],
        "projector.keys": ["clip.vision.patch_size", "clip.vision.image_mean"],
        "projector.blocks": ["v.blk.1"],
    }
    assert "0.3.38" in result.findings[0].message
    assert result.blocked["projector.tensors"] == f"{TYPE} is faulty"


@pytest.mark.parametrize(
    ("change", "subject", "expected"),
    [
        (lambda p: p.keys({COUNT: u32((1 << 31) - 1)}), COUNT, 3),
        (lambda p: p.keys({COUNT: u32(1 << 31)}), COUNT, "0 to 2147483647"),
        (lambda p: p.keys({"clip.vision.patch_size": u32(4)}), "clip.vision.patch_size", 8),
        (
            lambda p: p.keys({"clip.vision.image_std": Value.array(ValueType.F32, [1, 0, 1])}),
            "clip.vision.image_std",
            "no zero",
        ),
        (lambda p: p.keys({"clip.vision.attention.head_count_kv": u32(1)}), "clip.vision.attention.head_count_kv", 2),
        (FATAL["without-scale-factor"][1], "clip.vision.projector.scale_factor", 2),
        (lambda p: p.reshaped("v.blk.0.attn_out.weight"), "v.blk.0.attn_out.weight", (32, 32)),
        (lambda p: p.reshaped("v.blk.2.ffn_up.weight"), "v.blk.2.ffn_up.weight", (32, 64)),
        (
            lambda p: p.with_tensor(zeros("v.blk.0.attn_k.weight", (32, 32), "I32")),
            "v.blk.0.attn_k.weight",
            "a type for weights",
        ),
        (lambda p: with_audio(p, 49), "mm.a.input_projection.weight", 48),
        (lambda p: with_audio(p).keys({"clip.audio.num_mel_bins": None}), "clip.audio.num_mel_bins", "u32"),
        (lambda p: with_audio(p).keys({TYPE: text("idefics3")}), TYPE, "a type for audio"),
    ],
)
def test_one_cause_is_one_item(sound, model, judged, change, subject, expected):
    [finding] = judged(change(sound), model).findings
    assert [(item.subject, item.expected) for item in finding.items] == [(subject, expected)]


def swapped(sound):
    def other(name):
        return name.replace("ffn_up", "ffn_down") if "ffn_up" in name else name.replace("ffn_down", "ffn_up")

    return Draft(sound.metadata, {}).with_tensor(*(replace(t, name=other(name)) for name, t in sound.tensors.items()))


def as_gemma_3n(sound):
    keys = {TYPE: None, "clip.vision.projector_type": text("gemma3nv"), "clip.audio.projector_type": text("gemma3na")}
    head = ones("mm.input_projection.weight", (48, 8)), ones("mm.soft_emb_norm.weight", (8,))
    return Draft(sound.metadata, {}).keys({**keys, "clip.has_audio_encoder": YES, COUNT: u32(128)}).with_tensor(*head)


@pytest.mark.parametrize(
    "change",
    [
        swapped,
        with_audio,
        as_gemma_3n,
        pytest.param(lambda p: as_llava(p).keys({COUNT: u32(2)}), id="llava-skips-its-last-block"),
        pytest.param(lambda p: as_llava(p).with_tensor(zeros("v.position_embd.weight", (32, 17), "F16")), id="lookup"),
        pytest.param(lambda p: p.keys({"clip.vision.projection_dim": u32(768)}), id="unread-width"),
        pytest.param(lambda p: p.keys({"clip.vision.feed_forward_length": u32(0)}), id="unread-ffn-length"),
        pytest.param(lambda p: p.with_tensor(zeros("v.head.probe.bias", (32,), "F16")), id="unread-tensor"),
    ],
)
def test_sound_layouts(sound, model, judged, change):
    result = judged(change(sound), model)
    assert result.findings == ()
    assert not [rule for rule in result.blocked if rule.startswith("projector.")]


@pytest.mark.parametrize(("deepstack", "errors"), [((0, 2), {}), ((0,), {"projector.fit": ["mm.2.bias"]})])
def test_deepstack_layers_widen_the_output_and_the_input(sound, judged, deepstack, errors):
    model = Draft.of("qwen3vl/plain").keys({"qwen3vl.n_deepstack_layers": u32(2)})
    result = judged(as_qwen3_vl(sound, model.metadata["qwen3vl.embedding_length"].data, deepstack), model)
    assert (subjects(result), warnings(result), "projector.fit" in result.blocked) == (errors, {}, False)


def test_a_width_inside_the_projector_is_not_its_output(sound, model, judged):
    inner = as_llava(sound, 64).with_tensor(ones("mm.0.weight", (32, 48)), ones("mm.0.bias", (48,)))
    assert subjects(judged(inner, model)) == {"projector.fit": ["mm.2.weight"]}


def test_a_multiple_of_an_unknown_models_width_is_left_open(sound, model, judged):
    unknown = model.keys({"general.architecture": text("acme"), "acme.embedding_length": u32(24)})
    result = judged(sound, unknown)
    assert (result.findings, "side by side" in result.blocked["projector.fit"]) == ((), True)


def test_sound_companions_leave_a_certificate_full(sound, model, tmp_path):
    for name, draft in {"model": model, "mmproj": sound, "lora": adapter(model), "imatrix": imatrix(model)}.items():
        draft.write(tmp_path / f"{name}.gguf")
    check(tmp_path, certificate=tmp_path / "certificate.json", strict=True)
    predicate = json.loads((tmp_path / "certificate.json").read_text())["predicate"]
    assert (predicate["result"], len(predicate["models"])) == ("pass", 4)


@pytest.mark.parametrize(
    ("shape", "misfit"), [((48, 4), None), ((192, 1), None), ((48, 5), (4, 5)), ((49, 4), (192, 196))]
)
def test_sums_for_each_expert_in_rows_or_in_one(model, judged, shape, misfit):
    name = "blk.0.ffn_up_exps.weight"
    sums = imatrix(model).with_tensor(ones(f"{name}.in_sum2", shape), ones(f"{name}.counts", (1, shape[1])))
    findings = judged(sums, model.with_tensor(ones(name, (48, 8, 4)))).findings
    assert [(item.expected, item.actual) for each in findings for item in each.items] == [misfit] * bool(misfit)


def test_an_importance_matrix_that_names_no_weight_of_the_model(model, judged):
    assert list(subjects(judged(imatrix(model), Draft.of("mamba/plain")))) == ["imatrix.fit"]


@pytest.mark.parametrize(
    ("name", "values", "is_one"),
    [(b"output.weight", 576, True), (b"output.weight", 0, False), (b"\x89PNG.1", 9, False)],
)
def test_the_older_format_is_told_by_its_first_entry(tmp_path, name, values, is_one):
    path = tmp_path / "any.bin"
    path.write_bytes(struct.pack(f"<ii{len(name)}sii", 211, len(name), name, 0, values) + bytes(4 * values))
    [finding] = check(path).results[0].findings
    assert (finding.rule, "importance matrix" in finding.message) == ("container.not-gguf", is_one)


def test_a_folder_with_only_the_older_format_names_it(tmp_path):
    (tmp_path / "imatrix.dat").write_bytes(struct.pack("<ii13sii", 1, 13, b"output.weight", 2, 1) + bytes(4))
    with pytest.raises(ConformanceError, match=r"no \.gguf files; imatrix\.dat is an importance matrix"):
        check(tmp_path)
