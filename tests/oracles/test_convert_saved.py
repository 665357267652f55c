"""`convert` and `check --source` on checkpoints that transformers saves, and that owe nothing to our generators."""

import shutil

import pytest

from gguf_conformance import check, convert
from gguf_conformance.errors import UnsupportedCheckpoint
from gguf_conformance.reference.convert.families import FAMILIES
from tests.support.checkpoints import tiny
from tests.support.findings import subjects
from tests.support.tiny_transformers.cases import CASES
from tests.support.tiny_transformers.lost import LOST
from tests.support.tiny_transformers.models import TOKENS, random_model, save
from tests.support.tiny_transformers.running import reference_error
from tests.support.tiny_transformers.script import Script

pytestmark = pytest.mark.slow

# Parts of the ids of cases whose `model_type` we lack, though we have its architecture.
UNKNOWN_TYPES = (
    *("Youtu", "Exaone4_5", "Gemma4Unified", "Glm4v", "GlmOcr", "SolarOpen", "Granite4Vision", "Bamba", "Janus"),
    *("internlm3", "iquestcoder", "VoxtralRealtime", "Transcribe", "AudioFlamingo", "VibeVoice", "MiniCPM"),
    *("Qwen3ASR", "Qwen3Omni"),
)
# The setting that llama.cpp's graph would not follow.
REFUSED = {
    "command-r/CohereForCausalLM/qk-norm": "use_qk_norm",
    "deepseek2/DeepseekV3ForCausalLM/plain-yarn": "mscale",
    "exaone4/Exaone4ForCausalLM/sliding": "sliding_window",
    "llama/LlamaForCausalLM/yarn-betas": "beta_fast",
    "llama/LlamaForCausalLM/yarn-untruncated": "truncate",
    "olmo2/Olmo3ForCausalLM": "rope_theta",
}
# The script's embeddings are right, and its scores are not: it drops the pooler, or leaves tanh in place of ReLU.
WRONG_HEADS = {
    "bert/BertForSequenceClassification": {"source.tensor-set"},
    "bert/DistilBertForSequenceClassification": {"source.hparam", "source.tensor-values"},
}
# The script is given a made-up vocabulary, so the rules about tokens are left out.
MODEL_RULES = {f"source.{name}" for name in ("architecture", "hparam", "tensor-set", "tensor-values")}
TOKENIZERS = {"bert": "bert/base", "nomic-bert": "bert/base", "t5": "t5/base", "t5encoder": "t5/base"}


def converting(cases):
    families = [*FAMILIES.values(), *(family.sibling[1] for family in FAMILIES.values() if family.sibling)]
    known = {family.architecture for family in families}
    kept = [each for each in cases if each.architecture in known and not any(part in each.id for part in UNKNOWN_TYPES)]
    return pytest.mark.parametrize("case", kept, ids=lambda case: case.id)


@pytest.fixture(scope="module")
def script(transformers, llama_source):
    return Script(llama_source)


def saved(case, script, folder):
    """The model, its checkpoint with a tokenizer, and the script's file."""
    model = random_model(case)
    source = save(model, case, folder / "source")
    theirs = script.convert(source, folder / "theirs.gguf")
    (source / "tokenizer.json").unlink()
    for path in tiny(TOKENIZERS.get(case.architecture, "llama/base"), folder).iterdir():
        if path.name.startswith(("tokenizer", "spiece")):
            shutil.copy(path, source)
    return model, source, theirs


def broken_rules(path, source):
    return subjects(check(path, source=source)).keys() & MODEL_RULES


@converting(case for case in CASES if case.id not in REFUSED)
def test_our_file_is_right_and_the_scripts_raises_no_false_alarm(script, tmp_path, case):
    model, source, theirs = saved(case, script, tmp_path)
    convert(source, tmp_path / "ours.gguf", type="f32")
    assert reference_error(model, tmp_path / "ours.gguf", TOKENS) < 1e-6
    assert broken_rules(theirs, source) == WRONG_HEADS.get(case.id, set())


@converting(case for case in CASES if case.id in REFUSED)
def test_a_setting_is_refused_by_name(script, tmp_path, case):
    with pytest.raises(UnsupportedCheckpoint, match=f"config.json: {REFUSED[case.id]} is "):
        convert(saved(case, script, tmp_path)[1], tmp_path / "ours.gguf")


@converting(case for case, _ in LOST)
def test_what_the_script_loses_is_found_or_refused_or_noted(script, tmp_path, case):
    model, source, theirs = saved(case, script, tmp_path)
    try:
        said = convert(source, tmp_path / "ours.gguf", type="f32").notes
    except UnsupportedCheckpoint as refusal:
        said = [str(refusal)]
    if not any("outputs differ" in each or "computes nothing else" in each for each in said):
        assert reference_error(model, tmp_path / "ours.gguf", TOKENS) < 1e-6
        assert broken_rules(theirs, source)
