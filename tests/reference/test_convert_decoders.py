"""What the decoders refuse and note, and the other ways in which their experts are stored."""

from dataclasses import replace

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, convert
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.generators.drafts import Draft
from gguf_conformance.reference.convert import weights
from gguf_conformance.reference.convert.families import family_of
from tests.support.checkpoints import converted, edit_json, tiny, with_modules
from tests.support.findings import subjects


def notes_for(case_id, settings):
    family, config = family_of({**CHECKPOINTS[case_id].config, **settings})
    family.hparams(config)
    return config.notes


@pytest.mark.parametrize(
    ("case_id", "name", "value"),
    [
        ("gpt-oss/base", "swiglu_limit", 5.0),
        ("llama4/base", "use_qk_norm", False),
        ("llama4/base", "moe_layers", [0, 1]),
        ("smollm3/base", "no_rope_layers", [1, 0, 1, 1]),
        ("qwen2moe/base", "norm_topk_prob", True),
        ("qwen3next/base", "mlp_only_layers", [0]),
        ("granite/base", "logits_scaling", 0),
        ("granitehybrid/base", "layer_types", ["mamba", "conv"]),
        ("nemotron_h/base", "hybrid_override_pattern", "M?-"),
        ("nemotron_h/base", "hybrid_override_pattern", "M-E"),
        ("lfm2moe/base", "routed_scaling_factor", 2.0),
        ("olmoe/base", "clip_qkv", 8.0),
        ("command-r/base", "use_qk_norm", True),
        ("exaone4/base", "sliding_window", 5),
        ("falcon/base", "alibi", True),
        ("phi2/base", "hidden_act", "relu"),
        ("mamba/base", "expand", 3),
        ("falcon-h1/base", "mamba_norm_before_gate", True),
        ("ernie4_5-moe/base", "moe_layer_end_index", 0),
    ],
)
def test_a_setting_that_llama_cpp_cannot_follow_is_refused(case_id, name, value):
    with pytest.raises(ConformanceError, match=f"config.json: {name} is "):
        notes_for(case_id, {name: value})


@pytest.mark.parametrize(
    ("case_id", "settings", "words"),
    [
        ("gpt-oss/base", {"rope_scaling": None}, "YaRN's ramp"),
        ("llama4/base", {"attention_chunk_size": 8}, "attention_chunk_size"),
        ("starcoder2/base", {"sliding_window": 5}, "past 5 tokens"),
        ("granitehybrid/base", {"time_step_limit": [0, 0.1]}, "time_step_limit"),
        ("mamba/base", {"model_type": "falcon_mamba"}, "mixer_rms_eps"),
    ],
)
def test_a_setting_that_llama_cpp_loses_is_noted(case_id, settings, words):
    assert notes_for(case_id, {}) == []
    [note] = notes_for(case_id, settings)
    assert words in note


def test_mxfp4_experts_keep_their_type_whatever_the_size_of_a_chunk(tmp_path, monkeypatch):
    source = tiny("gpt-oss/mxfp4", tmp_path)
    path = converted(source, type="q8_0")
    names = ("blk.1.ffn_up_exps.weight", "blk.1.attn_q.weight")
    assert [open_model(path).tensors[name].type_name for name in names] == ["MXFP4", "Q8_0"]
    assert check(path, source=source).exit_code == 0
    monkeypatch.setattr(weights, "_CHUNK_ELEMENTS", 4500)
    assert converted(source, type="q8_0").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda scales: None, "lacks tensors .*down_proj_scales"),
        (lambda scales: scales[:, 1:].copy(), "down_proj_scales is U8 .* implies"),
        (lambda scales: np.full_like(scales, 255), "NaN"),
    ],
)
def test_damaged_mxfp4_scales_are_refused(tmp_path, damage, words):
    case, name = CHECKPOINTS["gpt-oss/mxfp4"], "model.layers.0.mlp.experts.down_proj_scales"

    def change(contents):
        case.change(contents)
        if (damaged := damage(contents.encoded.pop(name))) is not None:
            contents.encoded[name] = damaged

    with pytest.raises(ConformanceError, match=words):
        converted(replace(case, change=change).write(tmp_path / "source"), type="f16")


@pytest.mark.parametrize(
    ("case_id", "name", "value", "found"),
    [
        ("granitehybrid/base", "rope.scaling.finetuned", Value(ValueType.BOOL, True), 1),
        ("granitehybrid/base", "rope.freq_base", Value(ValueType.F32, 3.0), 0),
        ("granite/base", "rope.freq_base", Value(ValueType.F32, 3.0), 1),
        ("nemotron_h/base", "rope.dimension_count", Value(ValueType.U32, 8), 0),
    ],
)
def test_rope_is_held_against_the_source_where_a_model_has_it(tmp_path, case_id, name, value, found):
    source, key = tiny(case_id, tmp_path), f"{case_id.partition('/')[0]}.{name}"
    path = Draft.read(converted(source)).keys({key: value}).write(tmp_path / "changed.gguf")
    assert subjects(check(path, source=source)).get("source.hparam", []) == [key] * found


def test_heads_that_do_not_fill_a_fused_projection_are_refused(tmp_path):
    source = tiny("falcon/base", tmp_path)
    edit_json(source / "config.json", {"num_attention_heads": 3})
    with pytest.raises(ConformanceError, match="num_attention_heads is 3"):
        converted(source)


@pytest.mark.parametrize(
    ("wrapper", "case_id"), [("llama4", "llama4/base"), ("mistral3", "mistral3/base"), ("lfm2_vl", "lfm2/base")]
)
def test_a_multimodal_checkpoint_gives_its_text_model(tmp_path, wrapper, case_id):
    def wrap(contents):
        contents.files["config.json"] = {"model_type": wrapper, "text_config": contents.config}
        contents.tensors = {f"language_model.{name}": each for name, each in contents.tensors.items()}
        contents.tensors["vision_model.patch.weight"] = np.ones(4, np.float32)

    wrapped = replace(CHECKPOINTS[case_id], change=wrap).write(tmp_path / "wrapped" / "base")
    assert converted(wrapped).read_bytes() == converted(tiny(case_id, tmp_path)).read_bytes()


@pytest.mark.parametrize("settings", [{"is_causal": False}, {"use_bidirectional_attention": True}])
def test_a_decoder_that_attends_both_ways_says_so(tmp_path, settings):
    source = tiny("qwen3/base", tmp_path)
    causal = converted(source)
    edit_json(source / "config.json", settings)
    assert open_model(converted(source)).metadata["qwen3.attention.causal"].data is False
    assert subjects(check(causal, source=source)) == {"source.hparam": ["qwen3.attention.causal"]}


def test_attention_both_ways_is_refused_where_llama_cpp_would_differ(tmp_path):
    source = tiny("gemma2/base", tmp_path)
    edit_json(source / "config.json", {"is_causal": False})
    with pytest.raises(ConformanceError, match="is_causal is false"):
        converted(source)


@pytest.mark.parametrize("sign", ["class", "pooling"])
def test_an_embedding_model_needs_no_head(tmp_path, sign):
    source = tiny("llama/missing-head", tmp_path)
    if sign == "class":
        edit_json(source / "config.json", {"architectures": ["LlamaModel"]})
    else:
        with_modules(source)
    report = convert(source, tmp_path / "model.gguf")
    assert ["no output head" in note for note in report.notes].count(True) == 1
    assert check(tmp_path / "model.gguf", source=source).exit_code == 0


def one_by_one(contents):
    for name in [name for name in contents.tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        stacks, _, last = name.rpartition(".")
        parts = last.removesuffix("_proj").split("_")
        for index, expert in enumerate(contents.tensors.pop(name)):
            for part, matrix in zip(parts, np.split(expert.T, len(parts)), strict=True):
                contents.tensors[f"{stacks}.{index}.{part}_proj.weight"] = matrix


@pytest.mark.parametrize("case_id", ["llama4/base", "qwen3vlmoe/base"])
def test_experts_stored_one_by_one_give_the_same_file(tmp_path, case_id):
    apart = replace(CHECKPOINTS[case_id], change=one_by_one).write(tmp_path / "apart")
    assert converted(apart).read_bytes() == converted(tiny(case_id, tmp_path)).read_bytes()
