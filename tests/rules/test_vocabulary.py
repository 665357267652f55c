"""Sound vocabularies that look like the corpus's faults, and further faults of the same kinds."""

import pytest

from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNUSED, USER_DEFINED
from gguf_conformance.container import Value, ValueType, open_model
from gguf_conformance.generators.drafts import Draft, u32
from gguf_conformance.rules.judge import judge
from tests.support.findings import subjects, warnings

TOKENS, TYPES, BOS, EOS, EOT, SEP = (
    f"tokenizer.ggml.{name}"
    for name in ("tokens", "token_type", "bos_token_id", "eos_token_id", "eot_token_id", "seperator_token_id")
)
ADD_EOS, TRUE, FALSE = "tokenizer.ggml.add_eos_token", Value(ValueType.BOOL, True), Value(ValueType.BOOL, False)


@pytest.fixture(scope="module")
def bpe():
    return Draft.of("llama/bpe")


@pytest.fixture
def found(tmp_path):
    def judged(draft):
        judgement = judge(open_model(draft.write(tmp_path / "model.gguf")))
        return subjects(judgement) | warnings(judgement)

    return judged


def having(draft, token_id, token, kind):
    return draft.items(TOKENS, {token_id: token}).items(TYPES, {token_id: kind})


@pytest.mark.parametrize("token", [">>TITLE<<", "[e~[", "sop", "PAD", "madeupword0000", "☃", "◁think▷"])
def test_markers_of_real_vocabularies_may_be_hidden(found, bpe, token):
    assert found(having(bpe, 1, token, CONTROL)) == {}


@pytest.mark.parametrize(("token", "kind"), [("user", CONTROL), ("ĠParis", CONTROL), ("2024", UNUSED), ("ĊĊ", 0)])
def test_text_may_not(found, bpe, token, kind):
    assert found(having(bpe, 1, token, kind)) == {"tokenizer.hidden-text": [token]}
    assert found(having(bpe, 1, token, USER_DEFINED)) == {}


def test_a_default_id_may_be_the_right_one(found, bpe):
    """Falcon's token 11 is its BOS and EOS."""
    unstated = bpe.keys({BOS: None, EOS: u32(0xFFFFFFFF)})
    assert found(having(unstated, 11, "<|endoftext|>", NORMAL)) == {}
    assert found(having(unstated, 11, "<reponame>", CONTROL)) == {"tokenizer.special-id-missing": [EOS, BOS]}


def test_a_base_model_that_stops_at_its_default_comma(found, bpe):
    base = bpe.keys({EOS: None, "tokenizer.chat_template": None})
    assert found(base) == {}
    assert found(base.items(TOKENS, {11: ",", bpe.token_id(","): "ċ"})) == {"tokenizer.special-id-missing": [EOS]}


def test_a_template_that_asks_for_a_bos_without_an_id(found, bpe):
    template = Value(ValueType.STRING, "{{ bos_token }}" + bpe.metadata["tokenizer.chat_template"].data)
    changes = {BOS: None, "tokenizer.ggml.add_bos_token": FALSE, "tokenizer.chat_template": template}
    assert found(bpe.keys(changes)) == {"tokenizer.special-id-missing": [BOS]}


def test_wordpiece_is_wrapped_whatever_the_flags(found):
    bert = Draft.of("bert/plain").keys({BOS: None, SEP: None})
    assert found(bert) == {}
    assert found(having(bert, 102, "▁other", NORMAL)) == {"tokenizer.special-id-missing": [SEP]}


def test_a_turn_may_end_with_a_blank_line_and_not_with_a_word(found, bpe):
    assert found(bpe.keys({EOT: u32(bpe.token_id("Ċ"))})) == {}
    assert found(bpe.keys({EOT: u32(bpe.token_id("a"))})) == {"tokenizer.special-is-text": [EOT]}


@pytest.mark.parametrize("changes", [{"tokenizer.chat_template": None}, {"llama.attention.causal": FALSE}])
def test_eos_may_be_added_where_there_is_no_chat(found, bpe, changes):
    assert found(bpe.keys({ADD_EOS: TRUE, **changes})) == {}


def test_a_few_capitals_do_not_make_a_vocabulary_cased(found):
    assert found(having(Draft.of("bert/plain"), 1, "▁COVID", NORMAL)) == {}
