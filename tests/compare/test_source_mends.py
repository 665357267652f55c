"""What `repair --source` takes from a source, and when it takes nothing."""

import numpy as np
import pytest

from gguf_conformance import check, diff, repair
from gguf_conformance.container import open_model
from gguf_conformance.generators.drafts import Draft, f32, text, u32, zeros
from tests.support.checkpoints import converted, tiny, with_modules
from tests.support.parents import holding, quantized, weights

PARENT = quantized(Draft.of("llama/q8_0"), "F32")
QUANT = quantized(PARENT, "Q8_0")
DOWN, UP = "blk.1.ffn_down.weight", "blk.0.ffn_up.weight"
NO_TEMPLATE = {"tokenizer.chat_template": None}


def repaired(draft, source, folder):
    """None if nothing was written."""
    source = source.write(folder / "parent.gguf") if isinstance(source, Draft) else source
    repair(draft.write(folder / "faulty.gguf"), folder / "out.gguf", source=source)
    return folder / "out.gguf" if (folder / "out.gguf").exists() else None


def assert_is(path, draft):
    assert path
    assert diff(draft.write(path.with_name("healthy.gguf")), path, strict=True).exit_code == 0


def with_swapped_rows(draft, name):
    rows = weights(draft, name)
    return holding(draft, name, rows[[1, 0, *range(2, len(rows))]], draft.tensors[name].type.name)


FAULTS = {
    "keys": lambda: QUANT.keys(
        {"llama.rope.freq_base": f32(3.0), "tokenizer.ggml.eos_token_id": u32(9), **NO_TEMPLATE}
    ),
    "blocking keys": lambda: QUANT.keys({"llama.block_count": None, "llama.embedding_length": text("64")}).without(UP),
    "tensors": lambda: with_swapped_rows(QUANT, DOWN).without("output.weight", "blk.0.attn_norm.weight"),
    "no architecture": lambda: QUANT.keys({"general.architecture": None}),
    "no tokens": lambda: QUANT.keys({"tokenizer.ggml.tokens": None}),
    "token": lambda: QUANT.items("tokenizer.ggml.tokens", {300: "other"}),
    "pre-tokenizer": lambda: QUANT.keys({"tokenizer.ggml.pre": None}),
    "nan": lambda: holding(QUANT, "output_norm.weight", weights(QUANT, "output_norm.weight") * np.nan),
    "shape": lambda: QUANT.with_tensor(zeros(DOWN, (32, 3), "Q8_0")),
    "lost block": lambda: QUANT.without(*(name for name in QUANT.tensors if name.startswith("blk.1."))),
}
_FAST = ("blocking keys",)


@pytest.mark.parametrize(
    "fault", [each if each in _FAST else pytest.param(each, marks=pytest.mark.slow) for each in FAULTS]
)
def test_a_quant_comes_back_from_its_parent(tmp_path, fault):
    assert_is(repaired(FAULTS[fault](), PARENT, tmp_path), QUANT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case_id", "lost"),
    [
        ("qwen2/yarn", ["qwen2.rope.scaling.type", "qwen2.rope.scaling.factor", "tokenizer.ggml.pre", DOWN]),
        ("llama/llama3", ["llama.attention.head_count", "tokenizer.chat_template", "rope_freqs.weight"]),
        ("deepseek2/v3", ["deepseek2.expert_gating_func", "blk.1.ffn_up_exps.weight"]),
        ("qwen35/base", ["qwen35.nextn_predict_layers", "tokenizer.ggml.eos_token_id"]),
    ],
)
def test_a_model_comes_back_from_its_checkpoint(tmp_path, case_id, lost):
    source = tiny(case_id, tmp_path)
    whole = Draft.read(converted(source))
    assert set(lost) <= {*whole.metadata, *whole.tensors}
    assert_is(repaired(whole.without(*lost).keys(dict.fromkeys(lost)), source, tmp_path), whole)


@pytest.mark.slow
def test_a_dense_module_comes_back(tmp_path):
    source = tiny("qwen3/base", tmp_path)
    without = Draft.read(converted(source))
    with_modules(source, 64, 40)
    assert check(repaired(without, source, tmp_path), source=source).exit_code == 0


@pytest.mark.slow
def test_a_type_that_we_cannot_encode_gives_way_to_q8_0(tmp_path):
    parent = quantized(Draft.of("llama/q4_k"), "F32")
    out = repaired(parent.with_tensor(zeros(DOWN, parent.tensors[DOWN].shape, "IQ2_XS")), parent, tmp_path)
    assert open_model(out).tensors[DOWN].type_name == "Q8_0"


def fine_tuned():
    draft = PARENT
    for name in ("blk.0.attn_q.weight", "blk.1.attn_q.weight"):
        rows = weights(draft, name)
        draft = holding(draft, name, rows + np.random.default_rng(0).normal(0, 0.05 * rows.std(), rows.shape))
    return draft


def pruned():
    return QUANT.without(*(name for name in QUANT.tensors if "blk.1." in name)).keys({"llama.block_count": u32(1)})


STRANGERS = {
    "other weights": lambda: (QUANT, Draft.of("llama/q8_0", seed=1)),
    "a fine-tune": lambda: (QUANT, fine_tuned()),
    "more blocks": lambda: (pruned(), PARENT),
    "faulty": lambda: (QUANT, PARENT.with_tensor(zeros(UP, PARENT.tensors[UP].shape))),
    "incomplete": lambda: (QUANT, PARENT.without(UP)),
}


@pytest.mark.slow
@pytest.mark.parametrize("lost", [{}, {"llama.embedding_length": None}])
@pytest.mark.parametrize("kind", STRANGERS)
def test_another_or_a_faulty_model_offers_nothing(tmp_path, kind, lost):
    model, source = STRANGERS[kind]()
    path = model.keys(NO_TEMPLATE | lost).write(tmp_path / "model.gguf")
    [result] = check(path, source=source.write(tmp_path / "source.gguf")).results
    assert result.status == "fail"
    assert not [each.rule for each in result.findings if each.repairable and each.rule.startswith("source.")]
    if lost:
        assert repaired(Draft.read(path), source, tmp_path) is None
