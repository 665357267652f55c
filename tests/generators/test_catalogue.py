"""What holds for the tiny models of every architecture, with no llama.cpp."""

from dataclasses import replace

from gguf_conformance import check
from gguf_conformance.architectures import Use, keys
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.container import ValueType, open_model
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.recipes import recipes_of
from gguf_conformance.rules.judge import judge
from tests.support.catalogue import every_architecture, sampled_architectures
from tests.support.coverage import uncovered
from tests.support.drafts import Draft, rewrite, u32
from tests.support.findings import subjects, warnings

# These mean the same in every architecture, so it is enough that some case has them.
SHARED = {key.name for key in (*keys.TOKENIZER, *keys.PRECISION, keys.ROPE_SCALE_LINEAR, keys.NEXTN_PREDICT_LAYERS)}
TRUE_WARNINGS = {
    # Every tensor of its MTP block is optional.
    "dots3note/mtp-minimal": ["tensors.mtp-absent"],
    # It runs, and gives scores in place of logits.
    "lfm2/decision": [],
    # The known defect `plamo2-rope-length`.
    "plamo2/headless-mixers": ["graph.unsupported"],
    # A Unigram tokenizer adds EOS unless the file says otherwise.
    "llama/unigram": ["tokenizer.eos-after-prompt"],
    "llama/untyped-tokens": ["chat.marker-type"],
}


@sampled_architectures
def test_every_case_passes_check(name, tmp_path):
    for recipe in recipes_of(name).values():
        write_model(recipe, tmp_path / "model.gguf")
        [result] = check(tmp_path / "model.gguf").results
        assert (result.status, subjects(result), result.blocked) == ("pass", {}, None), recipe.id
        usual = ["tensors.mtp-absent"] * (recipe.variant.name == "trunk-only")
        usual += ["graph.unsupported"] * bool(recipe.variant.cannot_run)
        assert list(warnings(result)) == TRUE_WARNINGS.get(recipe.id, usual), recipe.id


@every_architecture
def test_losing_any_hparam_fails_some_case(name):
    variable = {key.name for key in architectures()[name].keys.values() if key.use is not Use.PINNED and key.has_effect}
    assert uncovered(name, variable - SHARED) == set()


def test_losing_any_shared_key_fails_some_case():
    assert uncovered("qwen35", uncovered("llama", SHARED)) == set()


@sampled_architectures
def test_no_value_of_an_hparam_breaks_check(name, tmp_path):
    """A declaration meets real files, so it must survive any number without an exception or a long loop."""
    seen, verdicts = set(), set()
    for recipe in recipes_of(name).values():
        draft = Draft.of(recipe) if recipe.variant.tensor_type == "F32" else Draft({}, {})
        for key, value in draft.metadata.items():
            if key.startswith(f"{name}.") and ValueType.U32 in (value.type, value.item_type) and key not in seen:
                seen.add(key)
                for number in (0, 1, 0xFFFFFFFF):
                    changed = replace(value, data=(number,) * len(value.data)) if value.item_type else u32(number)
                    verdicts.add(bool(subjects(judge(open_model(rewrite(draft.keys({key: changed}), tmp_path / "a"))))))
    assert verdicts == {True, False}
