"""The reference forward pass against transformers, on tiny random checkpoints that llama.cpp's script converts."""

import pytest

from gguf_conformance.architectures.registry import architectures, built_in
from gguf_conformance.container import open_model
from gguf_conformance.reference.forward import TRANSFORMERS
from gguf_conformance.reference.forward.definition import definition_of
from tests.support.tiny_transformers import drafts
from tests.support.tiny_transformers.cases import CASES
from tests.support.tiny_transformers.lost import LOST
from tests.support.tiny_transformers.models import TOKENS, random_model, save
from tests.support.tiny_transformers.running import architecture_of, error_between, reference_error, reference_of
from tests.support.tiny_transformers.script import Script
from tests.support.tiny_transformers.uncovered import UNCOVERED


@pytest.fixture(scope="module")
def script(transformers, llama_source):
    return Script(llama_source)


def model_and_file(case, script, folder):
    model = random_model(case)
    path = script.convert(save(model, case, folder), folder / "model.gguf")
    assert architecture_of(path).name == case.architecture
    return model, path


def error_of(case, script, folder):
    return reference_error(*model_and_file(case, script, folder), TOKENS)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_the_reference_computes_what_transformers_does(script, tmp_path, case):
    assert error_of(case, script, tmp_path) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("case", drafts.HEADS, ids=lambda case: case.id)
def test_the_reference_drafts_what_an_mtp_head_does(script, tmp_path, case):
    model = random_model(case)
    head = drafts.random_head(model)
    path = script.convert(drafts.save_with_head(model, head, case, tmp_path), tmp_path / "model.gguf", mtp=True)
    assert error_between(drafts.head_logits(model, head, TOKENS), reference_of(path).draft([TOKENS])) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(("case", "main_case"), drafts.ASSISTANTS, ids=lambda case: case.model)
def test_the_reference_drafts_what_an_assistant_does(script, tmp_path, case, main_case):
    main, main_path = model_and_file(main_case, script, tmp_path / "main")
    assistant, path = model_and_file(case, script, tmp_path / "assistant")
    computed = reference_of(path).draft([TOKENS], open_model(main_path))
    assert error_between(drafts.assistant_logits(main, assistant, TOKENS), computed) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(("case", "cause"), LOST, ids=[case.id for case, _ in LOST])
def test_a_setting_that_the_script_loses_changes_the_outputs(script, tmp_path, case, cause):
    assert 1e-4 < error_of(case, script, tmp_path) < 10, f"no longer true: {cause}"


@pytest.mark.slow
def test_each_class_that_both_know_has_a_case_or_a_reason(transformers, script):
    shared = script.classes() & set(transformers.__all__)
    tried = {case.registered for case in (*CASES, *(case for case, _ in (*LOST, *drafts.ASSISTANTS)))}
    assert shared - tried == set(UNCOVERED)


def test_a_pass_is_said_to_follow_transformers_only_if_it_has_a_case():
    definitions = {name: definition_of(architectures()[name]) for name in built_in()}
    labelled = {name for name, definition in definitions.items() if definition and definition.after == TRANSFORMERS}
    assert labelled == {case.architecture for case in (*CASES, *(case for case, _ in drafts.ASSISTANTS))}
