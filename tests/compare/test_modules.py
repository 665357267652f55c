"""What follows a source's transformer: the modules of sentence-transformers, or a classifier."""

import json

import pytest

from gguf_conformance import ConformanceError, check, convert
from gguf_conformance.generators.drafts import Draft
from tests.support.checkpoints import converted, cross_encoder, embedding_gemma, tiny, with_modules
from tests.support.findings import subjects


def errors(draft, source):
    return subjects(check(draft.write(source.with_name("altered.gguf")), source=source))


@pytest.mark.parametrize(
    ("case_id", "widths", "options", "words"),
    [
        ("bert/base", (64, 32), {}, "bert has no place"),
        ("qwen3/base", (64, 32), {"activation": "Tanh"}, "applies Tanh"),
        ("qwen3/base", (64, 32, 16), {}, "only one"),
    ],
)
def test_a_dense_module_without_a_place_is_an_error_and_a_refusal(tmp_path, case_id, widths, options, words):
    source, out = tiny(case_id, tmp_path), tmp_path / "out.gguf"
    with_modules(source, *widths, **options)
    with pytest.raises(ConformanceError, match=f"Dense module in 2_Dense would be lost.*{words}"):
        convert(source, out)
    assert not out.exists()
    whole = (source / "modules.json").read_text()
    (source / "modules.json").write_text(json.dumps(json.loads(whole)[:2]))
    convert(source, out)
    lost = {"source.module": ["2_Dense", "3_Dense"][: len(widths) - 1]}
    (source / "modules.json").write_text(whole)
    assert subjects(check(out, source=source)) == lost
    (source / "modules.json").unlink()
    assert subjects(check(out, source=source)) == lost


@pytest.mark.parametrize("name", ["qwen3", "gemma-embedding"])
def test_a_dense_module_with_a_place_is_converted_and_compared(tmp_path, name):
    source = tiny("qwen3/base", tmp_path) if name == "qwen3" else embedding_gemma(tmp_path)
    with_modules(source, 64, 40, bias=True) if name == "qwen3" else with_modules(source, 64, 96, 64)
    draft = Draft.read(converted(source))
    assert errors(draft, source) == {}
    shifted = draft.with_data("dense_2.weight", draft.data("dense_2.weight")[256:])
    assert errors(shifted, source) == {"source.tensor-values": ["dense_2.weight"]}
    dropped = draft.without(*(each for each in draft.tensors if each.startswith("dense_")))
    dropped = dropped.keys({key: None for key in draft.metadata if "dense_" in key or key.endswith("_length_out")})
    assert errors(dropped, source) == {"source.module": ["2_Dense"] if name == "qwen3" else ["2_Dense", "3_Dense"]}


def test_another_kind_of_module_is_lost_too(tmp_path):
    source = tiny("bert/base", tmp_path)
    path = converted(source)
    (source / "modules.json").write_text('[{"path": "2_LayerNorm", "type": "sentence_transformers.models.LayerNorm"}]')
    assert subjects(check(path, source=source)) == {"source.module": ["2_LayerNorm"]}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("modules.json", '[{"path": "2_Dense"}]', "each with a type and a path"),
        ("modules.json", '[{"path": "../other", "type": "Dense"}]', "not within that folder"),
        ("2_Dense/config.json", '{"in_features": 64}', "2_Dense/config.json: out_features is missing"),
        ("2_Dense/model.safetensors", None, "2_Dense has no model.safetensors"),
    ],
)
def test_a_damaged_module_is_named(tmp_path, name, content, words):
    source = tiny("qwen3/base", tmp_path)
    with_modules(source, 64, 32)
    (source / name).write_text(content) if content else (source / name).unlink()
    with pytest.raises(ConformanceError, match=words):
        converted(source)


def test_a_cross_encoder_needs_its_pooler_and_may_leave_its_pooling_unstated(tmp_path):
    source = cross_encoder(tmp_path)
    draft = Draft.read(converted(source))
    assert errors(draft.keys({"bert.pooling_type": None}), source) == {}
    assert errors(draft.without("cls.weight", "cls.bias"), source) == {"source.tensor-set": ["cls.weight", "cls.bias"]}
