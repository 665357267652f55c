"""Chat templates are untrusted code."""

import pytest

from gguf_conformance import check
from gguf_conformance.rules import rendering
from tests.support.drafts import Draft, text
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
