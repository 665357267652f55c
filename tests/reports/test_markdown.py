"""The Markdown report, read back by a parser."""

import re
import tomllib
from dataclasses import replace

import pytest
from hypothesis import example, given, strategies
from markdown_it import MarkdownIt

from gguf_conformance.reports import markdown, markdown_text
from gguf_conformance.reports.acceptance import accepting_entry
from tests.support.made_up_reports import case, finding, many_faults, mended, report_of, with_a_dropped_key

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>&|~$\\!# a9", "@all", "#12", "GH-7", "https://a.b", "www.a.b", "&amp;", "<b>", ":tada:", "f5e6915"]


def inline(tokens):
    return [child for token in tokens for child in token.children or ()]


@pytest.mark.parametrize("results", [lambda: with_a_dropped_key(mended()), many_faults])
def test_a_gate_has_each_heading_once_and_no_sentence_in_code(results):
    page = markdown.render(report_of(results(), against="base.json"))
    tokens = PARSER.parse(page)
    headings = [tokens[n + 1].content for n, token in enumerate(tokens) if token.tag == "h3" and token.nesting == 1]
    assert headings == ["New", "Uncovered", "Accepting the change", "Fixed", "What was compared", "Known"]
    spans = [each.content for each in inline(tokens) if each.type == "code_inline"]
    assert [span for span in spans if " " in span and not span.startswith("gguf-conformance explain ")] == []
    assert len(page) < 65536


def test_long_text_in_every_part_still_fits_in_a_comment():
    long = "*" * 5000
    results = [
        replace(
            each, reason=each.reason and long + each.id, findings=tuple(replace(f, message=long) for f in each.findings)
        )
        for each in many_faults()
    ]
    page = markdown.render(report_of(results, against="base.json", notes=(long,) * 40))
    assert (len(page) < 65536, "### Fixed" in page, "left out" in page) == (True, True, True)


@given(strategies.lists(strategies.sampled_from(PIECES), max_size=8).map("".join))
@example("`a`@all")
def test_text_stays_text(words):
    [paragraph] = [token for token in PARSER.parse(f"x {markdown_text.text(words)} x") if token.children]
    assert {each.type for each in paragraph.children} <= {"text", "code_inline"}
    plain = " ".join(each.content for each in paragraph.children if each.type == "text")
    assert not re.search(r"@|#\d|GH-\d|://|www\.|:tada:|\bf5e6915\b", plain)
    if not set(words) & set("`|") and "##[" not in words:
        assert "".join(each.content for each in paragraph.children) == f"x {words} x"


def test_a_subject_cannot_end_the_entrys_block():
    report = report_of([case("resave/a/v", finding("diff.hparam-lost", "a\n```\n# b ````", 1))], against="base.json")
    [entry] = [token.content for token in PARSER.parse(markdown.render(report)) if token.info == "toml"]
    assert tomllib.loads(entry) == tomllib.loads(accepting_entry(report))


def test_punctuation_stays_outside_the_code_that_guards_a_commit():
    assert markdown_text.text("built (f5e6915), by @all.") == "built (`f5e6915`), by `@all`."
