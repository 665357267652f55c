import json
from dataclasses import replace

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, convert, generate, run
from gguf_conformance.container import open_model
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.reference.convert import weights
from gguf_conformance.reference.quantize.dequantize import dequantize
from tests.support.checkpoints import converted, cross_encoder, edit_json, tiny
from tests.support.command import command
from tests.support.drafts import Draft, zeros
from tests.support.findings import subjects

BROKEN = [case.id for case in CHECKPOINTS.values() if case.refusal]


def values(path, name):
    tensor = open_model(path).tensors[name]
    return dequantize(b"".join(tensor.chunks()), tensor.type_name).reshape(tensor.shape[::-1])


def key(path, name):
    value = open_model(path).metadata.get(name)
    return value and value.data


def changed(case_id, folder, change):
    return replace(CHECKPOINTS[case_id], change=change).write(folder / "changed")


def test_every_tiny_checkpoint_converts_soundly_or_is_refused():
    report = run(converter="reference", strict=True)
    assert {result.id: result.findings for result in report.results} == {f"convert/{name}": () for name in CHECKPOINTS}


@pytest.mark.parametrize(
    ("base", "form"),
    [
        *(
            ("llama/base", f"llama/{form}")
            for form in ("sharded", "consolidated-beside-shards", "rope-buffers", "no-prefix")
        ),
        *(
            ("llama/base", f"llama/{form}")
            for form in ("template-file", "rope-parameters", "bom-and-crlf", "hub-cache")
        ),
        ("llama/llama3", "llama/merges-as-strings"),
        ("gpt2/base", "gpt2/mask-buffers"),
        ("gpt2/base", "gpt2/no-prefix"),
        ("deepseek2/v3", "deepseek2/no-scoring-func"),
    ],
)
def test_a_form_gives_the_same_file(tmp_path, base, form):
    assert converted(tiny(form, tmp_path)).read_bytes() == converted(tiny(base, tmp_path)).read_bytes()


@pytest.mark.parametrize("case_id", BROKEN)
def test_a_broken_checkpoint_is_refused_with_its_cause(tmp_path, case_id):
    source = CHECKPOINTS[case_id].write(tmp_path / "in")
    with pytest.raises(ConformanceError) as refusal:
        convert(source, tmp_path / "out.gguf")
    assert CHECKPOINTS[case_id].refusal in str(refusal.value).replace(str(source), "")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("case_id", "settings", "cause"),
    [
        ("llama/base", {"model_type": "bart"}, "model_type 'bart'"),
        ("llama/base", {"hidden_size": "64"}, 'hidden_size is "64"'),
        ("llama/base", {"num_attention_heads": 0}, "num_attention_heads is 0"),
        ("llama/base", {"num_hidden_layers": None}, "num_hidden_layers is missing"),
        ("llama/base", {"hidden_act": "relu"}, "hidden_act"),
        ("llama/base", {"rope_scaling": {"type": "spiral"}}, "rope_type"),
        ("llama/base", {"vocab_size": 300}, "384 tokens"),
        ("llama/base", {"attention_bias": True}, "q_proj.bias"),
        ("t5/base", {"relative_attention_max_distance": 64}, "relative_attention_max_distance"),
        ("t5/base", {"feed_forward_proj": "gated-silu"}, "feed_forward_proj"),
        ("nomic-bert/base", {"moe_every_n_layers": 2}, "moe_every_n_layers"),
        ("qwen3moe/base", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("deepseek2/v3", {"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}, "equal to mscale_all_dim"),
        ("gemma2/base", {"num_hidden_layers": 10**9}, "from 1 to 512"),
        ("phi3/base", {"partial_rotary_factor": 10**400}, "partial_rotary_factor"),
    ],
)
def test_a_config_that_llama_cpp_cannot_follow_is_refused(tmp_path, case_id, settings, cause):
    with pytest.raises(ConformanceError, match=cause):
        converted(changed(case_id, tmp_path, lambda contents: contents.config.update(settings)))


@pytest.mark.parametrize(("number", "cause"), [(np.nan, "NaN"), (1e6, "past the range of F16")])
def test_weights_that_cannot_be_stored_leave_no_file(tmp_path, number, cause):
    head = {"lm_head.weight": np.full((384, 64), number, np.float32)}
    with pytest.raises(ConformanceError, match=cause):
        converted(changed("llama/base", tmp_path, lambda contents: contents.tensors.update(head)), type="f16")
    assert [path.name for path in tmp_path.iterdir()] == ["changed"]


@pytest.mark.parametrize(("form", "limit"), [("f16", 2.0**-11), ("bf16", 2.0**-8), ("fp8", 2.0**-3)])
def test_narrow_sources_hold_the_same_weights(tmp_path, form, limit):
    exact, narrow = (
        values(converted(tiny(f"llama/{each}", tmp_path)), "blk.1.ffn_up.weight") for each in ("base", form)
    )
    assert 0 < np.abs(narrow - exact).max() <= limit * np.abs(exact).max()


def test_a_stored_head_is_dropped_only_if_it_is_the_embedding(tmp_path):
    assert "output.weight" not in open_model(converted(tiny("llama/tied-head-stored", tmp_path))).tensors
    source = changed("llama/base", tmp_path, lambda contents: contents.config.update(tie_word_embeddings=True))
    assert "output.weight" in open_model(converted(source)).tensors


def test_added_tokens_and_padding(tmp_path):
    path = converted(tiny("llama/added-tokens", tmp_path))
    tokens, types = key(path, "tokenizer.ggml.tokens"), key(path, "tokenizer.ggml.token_type")
    assert (len(tokens), tokens[384:387], types[384:387]) == (416, ("<|tool|>", "<think>", "[PAD386]"), (3, 4, 5))


@pytest.mark.parametrize(
    ("case_id", "words"),
    [
        ("llama/consolidated-beside-shards", "consolidated.safetensors is ignored: the index"),
        ("qwen35/mtp-absent", "converted without MTP"),
        ("deepseek2/mtp-absent", "converted without MTP"),
    ],
)
def test_choices_are_reported(tmp_path, case_id, words):
    [note] = convert(tiny(case_id, tmp_path), tmp_path / "out.gguf").notes
    assert words in note
    assert key(tmp_path / "out.gguf", f"{case_id.partition('/')[0]}.block_count") == 2


def test_the_original_t5_has_a_note_and_may_keep_its_unread_table(tmp_path):
    def original(contents):
        contents.config.update(feed_forward_proj="relu", tie_word_embeddings=True)
        kept = {
            name: each
            for name, each in contents.tensors.items()
            if not name.endswith(("wi_0.weight", "lm_head.weight"))
        }
        contents.tensors = {name.replace("wi_1", "wi"): each for name, each in kept.items()}

    source = changed("t5/base", tmp_path, original)
    [note] = convert(source, tmp_path / "out.gguf").notes
    assert "8.0 times too large" in note
    draft = Draft.read(tmp_path / "out.gguf").with_tensor(zeros("dec.blk.0.cross_attn_rel_b.weight", (4, 12)))
    assert "source.tensor-set" not in subjects(check(draft.write(tmp_path / "theirs.gguf"), source=source))


def test_a_rerankers_one_row_takes_the_files_type(tmp_path):
    source = cross_encoder(tmp_path)
    for file_type in ("F16", "Q8_0"):
        path = converted(source, type=file_type)
        assert open_model(path).tensors["cls.output.weight"].type_name == file_type
        assert check(path, source=source, strict=True).exit_code == 0


def test_phi3_means_longrope_by_yarn(tmp_path):
    source = changed("phi3/longrope", tmp_path, lambda contents: contents.config["rope_scaling"].update(type="yarn"))
    assert converted(source).read_bytes() == converted(tiny("phi3/longrope", tmp_path)).read_bytes()


@pytest.mark.parametrize(
    ("limit", "notes"), [([0.0, np.inf], 0), ([0, {"__float__": "Infinity"}], 0), ([0.001, np.inf], 1), ([0, 0.1], 1)]
)
def test_a_limit_on_the_time_step_is_noted(tmp_path, limit, notes):
    source = changed("mamba2/base", tmp_path, lambda contents: contents.config.update(time_step_limit=limit))
    assert ["time_step_limit" in note for note in convert(source, tmp_path / "out.gguf").notes] == [True] * notes


def test_an_unknown_pre_tokenizer_must_be_named(tmp_path):
    source = tiny("gpt2/base", tmp_path)
    edit_json(
        source / "tokenizer.json", lambda found: found["pre_tokenizer"]["pretokenizers"].append({"type": "Punctuation"})
    )
    with pytest.raises(ConformanceError, match="--pre-tokenizer"):
        converted(source)
    with pytest.raises(ConformanceError, match="no pre-tokenizer 'falcn'"):
        converted(source, pre_tokenizer="falcn")
    assert key(converted(source, pre_tokenizer="falcon"), "tokenizer.ggml.pre") == "falcon"


def test_further_stop_tokens_take_the_other_keys(tmp_path):
    source = tiny("llama/base", tmp_path)
    edit_json(source / "generation_config.json", {"eos_token_id": [2, 4, 3]})
    path = converted(source)
    assert [key(path, f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot", "eom")] == [2, 3, None]


@pytest.mark.parametrize(
    ("wrapper", "case_id"), [("gemma3", "gemma3/base"), ("llava", "llama/base"), ("idefics3", "qwen2/base")]
)
def test_a_multimodal_checkpoint_gives_its_text_model(tmp_path, wrapper, case_id):
    def wrap(contents):
        contents.files["config.json"] = {"model_type": wrapper, "text_config": contents.config}
        contents.tensors = {f"language_model.{name}": each for name, each in contents.tensors.items()}
        contents.tensors["vision_tower.patch.weight"] = np.ones(4, np.float32)

    assert converted(changed(case_id, tmp_path, wrap)).read_bytes() == converted(tiny(case_id, tmp_path)).read_bytes()


@pytest.mark.parametrize(
    ("file_type", "stored"), [("f16", "F16"), ("bf16", "BF16"), ("q8_0", "Q8_0"), ("q4_k_m", "Q5_0")]
)
def test_types(tmp_path, file_type, stored):
    source = tiny("qwen35moe/base", tmp_path)
    path = converted(source, type=file_type)
    names = ("attn_qkv", "attn_norm", "ffn_gate_inp", "ssm_conv1d", "ffn_up_exps")
    types = [open_model(path).tensors[f"blk.0.{name}.weight"].type_name for name in names]
    assert types[1:] == ["F32", "F32", "F32", stored]
    assert check(path, source=source).exit_code == 0


@pytest.mark.parametrize("case_id", ["llama/fp8", "deepseek2/v3", "qwen35moe/base", "gpt2/base", "mamba2/base"])
def test_the_size_of_a_chunk_does_not_matter(tmp_path, monkeypatch, case_id):
    source = tiny(case_id, tmp_path)
    whole = converted(source).read_bytes()
    monkeypatch.setattr(weights, "_CHUNK_ELEMENTS", 450)
    assert converted(source).read_bytes() == whole


def test_no_file_is_replaced_unasked_and_no_input_ever(tmp_path):
    source = tiny("llama/base", tmp_path)
    out = converted(source)
    for path, force, words in ((out, False, "exists"), (source / "model.safetensors", True, "part of the input")):
        before = path.read_bytes()
        with pytest.raises(ConformanceError, match=words):
            convert(source, path, force=force)
        assert path.read_bytes() == before
    convert(source, out, force=True)
    assert key(out, "general.file_type") == 1


def test_the_command_expands_a_tilde_and_needs_no_torch(tmp_path):
    tiny("qwen35/mtp-absent", tmp_path)
    prelude = "import sys; sys.modules.update(torch=None, transformers=None, tokenizers=None)"
    finished = command("convert", "~/qwen35/mtp-absent", "~/out.gguf", prelude=prelude, HOME=str(tmp_path))
    assert (finished.returncode, "without MTP" in finished.stderr, (tmp_path / "out.gguf").exists()) == (0, True, True)


def test_generate_lists_what_it_wrote(tmp_path):
    for _ in range(2):
        generate(tmp_path, kind="checkpoints", architectures="deepseek2")
    cases = json.loads((tmp_path / "manifest.json").read_text())["cases"]
    assert {case["id"] for case in cases if case["expect"] == "refuse"} == {"deepseek2/missing-expert"}
    assert [case["id"] for case in cases if (tmp_path / case["path"] / "config.json").exists()] == [
        name for name in CHECKPOINTS if name.startswith("deepseek2/")
    ]
