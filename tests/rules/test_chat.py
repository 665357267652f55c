"""Chat templates: as untrusted code, against the vocabulary, and as llama.cpp runs them."""

import pytest

from gguf_conformance import check
from gguf_conformance.architectures.keys import PRE_TOKENIZER, TOKEN_TYPES, TOKENS
from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNUSED
from gguf_conformance.container import open_model
from gguf_conformance.rules import rendering
from gguf_conformance.rules.judge import judge
from gguf_conformance.rules.sandbox import try_template
from tests.support.drafts import Draft, text, u32
from tests.support.findings import warnings


@pytest.fixture
def with_template(tmp_path):
    def judge(template, key="tokenizer.chat_template"):
        return check(Draft.of("qwen3/plain").keys({key: text(template)}).write(tmp_path / "model.gguf")).results[0]

    return judge


def test_an_endless_template_is_stopped(with_template, monkeypatch):
    monkeypatch.setattr(rendering, "RENDER_TIMEOUT", 0.5)
    [finding] = with_template("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}").findings
    assert (finding.rule, "no answer in 0.5 s" in finding.message) == ("chat.limits", True)


@pytest.mark.parametrize(
    "template",
    ["{{ 'x' * 3000000 }}", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{{ ''.__class__.__name__ }}"],
)
def test_a_template_that_oversteps_is_a_finding(with_template, template):
    assert list(warnings(with_template(template))) == ["chat.limits"]


def test_a_template_that_declines_our_messages_blocks_the_rules_that_need_its_output(with_template):
    result = with_template("{{ raise_exception('a system message is required') }}")
    assert (result.status, result.findings) == ("pass", ())
    assert "a system message is required" in result.blocked["chat.stop-token"]


def test_named_templates_are_parsed_too(with_template):
    key = "tokenizer.chat_template.tool_use"
    assert warnings(with_template("{{ unclosed", key)) == {"chat.syntax": [key]}


KEY = "tokenizer.chat_template"
CHATML = Draft.of("llama/bpe").metadata[KEY].data


def turns(opening, closing, prompt=None):
    """A template. `ROLE` in its opening marker stands for the role."""
    each = opening.replace("ROLE", "{{ m.role }}") + "{{ m.content }}" + closing
    return "{% for m in messages %}" + each + "{% endfor %}" + (prompt or opening.replace("ROLE", "assistant"))


@pytest.fixture
def warned(tmp_path):
    """The warnings about chat for a vocabulary that ends with further tokens, in which `#` stands for the id."""

    def of(template, added={}, keys={}):  # noqa: B006
        draft = Draft.of("llama/bpe")
        ids = range(len(draft.metadata[TOKENS.name].data) - len(added), 1 << 20)
        spelled = (token.replace("#", str(token_id)) for token, token_id in zip(added, ids, strict=False))
        draft = draft.items(TOKENS.name, dict(zip(ids, spelled, strict=False)))
        draft = draft.items(TOKEN_TYPES.name, dict(zip(ids, added.values(), strict=False)))
        model = open_model(draft.keys({KEY: template and text(template), **keys}).write(tmp_path / "model.gguf"))
        judged = judge(model, as_vocabulary=True, render=render_here)
        found = [each for each in judged.findings if each.rule.startswith("chat.")]
        return {each.rule: sorted(item.subject for item in each.items) for each in found}

    return of


def render_here(template, bos, eos):
    return try_template(template, {"bos_token": bos, "eos_token": eos})


@pytest.mark.parametrize(
    "template",
    [
        turns("[INST] ", " [/INST]{{ eos_token }}"),
        turns("<|ROLE|>\n", "{{ eos_token }}"),
        turns("### ROLE:\n", "\n\n"),
        turns("<用户>", "<AI>"),
        "Put your answer between <|begin_of_solution|> and <|end_of_solution|>. " + CHATML + "<think>",
        turns("", "{{ eos_token }}"),
        turns("ROLE: ", "\n\n", "assistant: <think>"),
    ],
)
def test_markers_may_be_plain_text(warned, template):
    assert warned(template, {"[PAD#]": UNUSED}) == {}


@pytest.mark.parametrize(
    ("template", "added", "missing"),
    [
        (turns("<start_of_turn>ROLE\n", "<end_of_turn>"), {}, ["<end_of_turn>", "<start_of_turn>"]),
        (turns("<｜ROLE｜>", "{{ eos_token }}"), {}, ["<｜assistant｜>", "<｜user｜>"]),
        (turns("<|ROLE|>", "<|end|>{{ eos_token }}"), {}, ["<|end|>"]),
        (turns("<|ROLE|>", ""), {}, ["<|assistant|>", "<|user|>"]),
        (turns("<|ROLE|>", "{{ eos_token }}"), {"<|user|>": CONTROL}, ["<|assistant|>"]),
        (turns("[INST]", "{{ eos_token }}"), {"[PAD#]": UNUSED, "<|last|>": CONTROL}, ["[INST]"]),
        ("<|begin_of_text|>" + CHATML, {}, ["<|begin_of_text|>"]),
    ],
)
def test_markers_that_should_be_tokens_are_named(warned, template, added, missing):
    assert warned(template, added) == {"chat.marker-missing": missing}


HARMONY = dict.fromkeys(("<|end|>", "<|return|>", "<|call|>"), CONTROL)


@pytest.mark.parametrize(
    ("closing", "added", "pre", "expected"),
    [
        ("<|eot_id|>", {"<|eot_id|>": NORMAL}, "qwen2", {}),
        ("<|user|>", {"<|user|>": NORMAL}, "flint", {}),
        ("<|user|>", {"<|user|>": CONTROL}, "qwen2", {"chat.stop-token": ["<|user|>"]}),
        ("<|end|>", {"<|end|>": CONTROL, "<|call|>": CONTROL}, "qwen2", {}),
        ("<|end|>", HARMONY, "qwen2", {"chat.stop-token": ["<|end|>"]}),
        ("{{ '<|end|>' if add_generation_prompt else '<|return|>' }}", HARMONY, "qwen2", {}),
        ("<|over|><|im_end|>", {"<|over|>": UNUSED}, "qwen2", {"chat.marker-type": ["<|over|>"]}),
    ],
)
def test_stop_tokens_are_llama_cpps(warned, closing, added, pre, expected):
    assert warned(turns("ROLE: ", closing), added, {PRE_TOKENIZER.name: text(pre)}) == expected


def test_a_prompt_that_opens_no_answer_ends_in_a_stop_token(warned):
    assert warned(turns("<|im_start|>ROLE\n", "<|im_end|>\n", " ")) == {"chat.prompt-ends-in-stop": ["<|im_end|>"]}


@pytest.mark.parametrize(
    ("name", "keys", "is_warned"),
    [
        ("Llama 3.2 1B Instruct", {}, True),
        ("gemma-2-2b-it", {}, True),
        ("Llama 3.2 1B Instruct", {KEY: text("")}, True),
        ("Llama 3.2 1B Instruct", {f"{KEY}.tool_use": text(CHATML)}, False),
        ("Qwen2 7B Instruct", {"llama.pooling_type": u32(3)}, False),
        ("e5-mistral-7b-instruct", {}, False),
        ("chatglm3-6b-base", {}, False),
        ("gpt2-small-it", {}, False),
    ],
)
def test_only_a_chat_model_needs_a_template(warned, name, keys, is_warned):
    assert warned(None, keys={"general.name": text(name), **keys}) == (
        {"chat.template-missing": [KEY]} if is_warned else {}
    )


def for_each_call(body):
    return "{% for m in messages %}{% for c in m.tool_calls %}" + body + "{% endfor %}{% endfor %}" + CHATML


_PARSING = "{% set a = c.function.arguments %}{% if a is string %}{% set a = a | from_json %}{% endif %}"


@pytest.mark.parametrize(
    ("template", "rule"),
    [
        (for_each_call("{{ raise_exception('no tools for %s' % c.id) }}"), None),
        (for_each_call("{{ c.function.arguments.strip() }}"), None),
        (for_each_call("{{ c.function.arguments | items | tojson }}"), None),
        (for_each_call(_PARSING + "{{ a | tojson }}"), None),
        # It makes no use of parsed arguments, so it is given text.
        (for_each_call(_PARSING), "chat.engine-lacks"),
        (for_each_call("{{ c.function | default({}) }}"), "chat.engine-fails"),
        (
            "{% if messages[0].role == 'system' %}{{ messages[0].content | last }}{% endif %}" + CHATML,
            "chat.engine-fails",
        ),
        ("{% if messages[0].name in ['a'] %}{% endif %}" + CHATML, "chat.engine-fails"),
        (CHATML.replace("{{ message['content'] }}", "{% for p in message.content %}{{ p.text }}{% endfor %}"), None),
    ],
)
def test_a_template_is_given_what_llama_cpp_would_give_it(warned, template, rule):
    assert warned(template) == ({rule: [KEY]} if rule else {})


def test_only_the_templates_that_llama_cpp_runs_are_held_to_its_engine(warned):
    named = {f"{KEY}.{name}": text("{{ 2.5 | round }}") for name in ("rag", "tool_use")}
    assert warned(CHATML, keys=named) == {"chat.engine-lacks": [f"{KEY}.tool_use"]}


def test_a_template_for_tools_takes_them_from_the_default_one(warned):
    failing = for_each_call("{{ c.id | last }}")
    assert warned(failing, keys={f"{KEY}.tool_use": text("{{ tools[0] | length }}" + CHATML)}) == {}
