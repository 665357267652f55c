"""The decoders' other settings against transformers, and their tiny checkpoints against llama.cpp's converter."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from gguf_conformance import check
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.compare.source.hparams import differing_hparams
from gguf_conformance.compare.source.probes import PROBES
from gguf_conformance.container import open_model
from gguf_conformance.generators.checkpoints.catalogue import CHECKPOINTS
from gguf_conformance.generators.checkpoints.decoders import DECODER_CASES
from gguf_conformance.reference.quantize.dequantize import dequantize
from tests.oracles.test_convert import ask, assert_both_match_transformers, contents, llama_cpp_error  # noqa: F401
from tests.support.checkpoints import converted, edit_json, tiny
from tests.support.conversions import TOKENS
from tests.support.tiny_transformers.running import architecture_of, pretrained, reference_error
from tests.support.tiny_transformers.script import Script

# ruff: noqa: F811 - `ask` is a fixture
pytestmark = pytest.mark.slow

DEEP = {"num_hidden_layers": 64, "hidden_size": 32, "intermediate_size": 8}
MINISTRAL_ROPE = CHECKPOINTS["mistral3/base"].config["rope_parameters"]
UNTRUNCATED = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "truncate": False}
BOTH_WAYS = {"is_causal": False}
OTHER_SETTINGS = {
    **{name: [BOTH_WAYS] for name in ("llama/base", "qwen2/base", "qwen3/base", "qwen3moe/base")},
    "gpt-oss/base": [{"layer_types": ["full_attention", "sliding_attention"]}],
    "llama4/base": [{"num_local_experts": 128, "intermediate_size": 4, "use_qk_norm": False}],
    "mistral3/base": [{"rope_parameters": MINISTRAL_ROPE | {"mscale": 0.7}}, BOTH_WAYS],
    "qwen2moe/base": [{"qkv_bias": False, "tie_word_embeddings": True}],
    "qwen2vl/base": [{"model_type": "qwen2_vl", "vision_config": {"depth": 1, "embed_dim": 8, "num_heads": 2}}],
    "granitemoe/base": [{"model_type": "granitemoeshared", "shared_intermediate_size": 80}],
    "granitehybrid/base": [{"num_local_experts": 0, "num_experts_per_tok": 0}, {"position_embedding_type": "rope"}],
    "granite/granite4": [
        {"num_local_experts": 4, "num_experts_per_tok": 2},
        {"num_local_experts": 4, "num_experts_per_tok": 2, "position_embedding_type": "nope"},
    ],
    "nemotron_h/base": [{"mlp_bias": True}],
    "nemotron_h_moe/base": [{"moe_latent_size": None, "norm_topk_prob": False, "n_group": 1}],
    "lfm2/base": [{"block_ffn_dim_multiplier": 1.5, "tie_embedding": False, "tie_word_embeddings": False}],
    "olmo2/base": [{"tie_word_embeddings": True}],
    "command-r/base": [DEEP | {"use_qk_norm": True}],
    "cohere2/base": [{"sliding_window_pattern": 3}, {"layer_types": ["full_attention", "sliding_attention"] * 2}],
    "stablelm/base": [{"use_parallel_residual": True, "qk_layernorm": True, "use_qkv_bias": False}],
    "exaone4/base": [DEEP | {"sliding_window": 5, "layer_types": None}],
    "falcon/base": [{"multi_query": False}],
    "falcon/40b": [{"num_ln_in_parallel_attn": 1}],
    "gptneox/base": [{"use_parallel_residual": True, "tie_word_embeddings": True}],
    "mamba/base": [{"model_type": "falcon_mamba", "mixer_rms_eps": 1e-3, "expand": 16, "intermediate_size": 128}],
    "jamba/base": [{"num_experts": 1, "num_experts_per_tok": 1}],
    "falcon-h1/base": [{"tie_word_embeddings": True, "mamba_rms_norm": False}],
    "ernie4_5-moe/base": [{"moe_num_shared_experts": 0, "moe_layer_start_index": 0}],
}
# The hparams that the script drops or writes wrongly.
LOST = {
    "chatglm/base": ["rope.freq_base", "attention.layer_norm_rms_epsilon"],
    "olmoe/base": ["attention.layer_norm_rms_epsilon"],
    "phi2/base": ["attention.head_count_kv", "rope.freq_base"],
    **{name: ["rope.freq_base"] for name in ("stablelm/base", "falcon/base", "falcon/40b", "gptneox/base")},
}


def with_settings(case_id, folder, settings):
    case = CHECKPOINTS[case_id]
    return replace(case, config={**case.config, **settings}).write(folder / "source")


@pytest.mark.parametrize(
    ("case_id", "settings"), [(case_id, each) for case_id, listed in OTHER_SETTINGS.items() for each in listed]
)
def test_other_settings_match_transformers(transformers, ask, tmp_path, case_id, settings):
    source = with_settings(case_id, tmp_path, settings)
    assert_both_match_transformers(ask, source)
    assert check(converted(source), source=source).exit_code == 0


def test_only_the_reference_follows_gpt_oss_past_an_untruncated_ramp(transformers, ask, tmp_path):
    source = with_settings("gpt-oss/base", tmp_path, {"rope_scaling": UNTRUNCATED})
    path = converted(source)
    assert reference_error(pretrained(source, architecture_of(path)), path, TOKENS) < 1e-6
    assert llama_cpp_error(ask, source, path, TOKENS) > 1e-5


def test_mxfp4_experts_have_the_values_that_transformers_gives_them(transformers, ask, tmp_path):
    from safetensors.torch import load, save_file
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    source = tiny("gpt-oss/mxfp4", tmp_path)
    path, tensors = converted(source), load((source / "model.safetensors").read_bytes())
    for stem in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
        tensors[stem] = convert_moe_packed_tensors(tensors.pop(f"{stem}_blocks"), tensors.pop(f"{stem}_scales")).float()
    save_file(tensors, source / "model.safetensors", {"format": "pt"})
    edit_json(source / "config.json", lambda config: config.pop("quantization_config"))
    assert llama_cpp_error(ask, source, path, TOKENS) < 1e-5


@pytest.fixture(scope="module")
def script(transformers, llama_source):
    return Script(llama_source)


def test_mxfp4_experts_are_byte_identical_to_the_scripts(script, tmp_path):
    source = tiny("gpt-oss/mxfp4", tmp_path)
    ours, theirs = contents(converted(source, type="bf16")), contents(script.convert(source, tmp_path / "theirs.gguf"))
    packed = {name: each for name, each in theirs.items() if each[0] == "MXFP4"}
    assert len(packed) == 6
    assert {name: ours[name] for name in packed} == packed


@pytest.mark.parametrize("case_id", [case.id for case in DECODER_CASES])
def test_the_script_writes_the_same_model(script, tmp_path, case_id):
    """So that `check --source` raises no false alarm on its files. It covers MTP, which transformers drops."""
    source = tiny(case_id, tmp_path)
    paths = converted(source), script.convert(source, tmp_path / "theirs.gguf", mtp=True)
    ours, theirs = ({name: dequantize(data, kind) for name, (kind, data) in contents(path).items()} for path in paths)
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if not np.allclose(ours[name], theirs[name], rtol=1e-6, atol=0)] == []
    problems = differing_hparams(*(view_of(open_model(path)) for path in paths))
    assert [problem.subject.partition(".")[2] for problem in problems] == LOST.get(case_id, [])


def published_splitters():
    from tokenizers import Regex
    from tokenizers import pre_tokenizers as steps

    split, to_bytes = (lambda pattern: steps.Split(Regex(pattern), "isolated")), partial(steps.ByteLevel, False)
    seed = (
        "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1}| ?[^\\s\\p{L}\\p{N}\r\n]+"
        "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    )
    bloom = " ?[^(\\s|[.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c])]+"
    return {
        "falcon": [steps.Punctuation("contiguous"), to_bytes(), steps.Digits(False), split("[0-9][0-9][0-9]")],
        "bloom": [split(bloom), to_bytes(use_regex=False)],
        "seed-coder": [split(seed), to_bytes(use_regex=False)],
        "smollm": [steps.Digits(True), to_bytes()],
    }


@pytest.mark.parametrize("name", ["falcon", "bloom", "seed-coder", "smollm"])
def test_pre_tokenizers_are_recognized_as_published(transformers, ask, tmp_path, name):
    from tokenizers import Tokenizer
    from tokenizers.pre_tokenizers import Sequence

    source = tiny("falcon/base", tmp_path)
    # Falcon parts a space from the digits after it, and llama.cpp does not.
    edit_json(source / "tokenizer.json", lambda document: document["model"]["merges"].remove(["\u0120", "1"]))
    theirs = Tokenizer.from_file(str(source / "tokenizer.json"))
    theirs.pre_tokenizer = Sequence(published_splitters()[name])
    theirs.save(str(source / "tokenizer.json"))
    path = converted(source)
    assert open_model(path).metadata["tokenizer.ggml.pre"].data == name
    assert [ids for ids, _ in ask(path, "tokenize", list(PROBES))] == [theirs.encode(text).ids for text in PROBES]
