"""Every format of a report, read back by a parser of that format."""

import dataclasses
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from gguf_conformance import check, diff, report, run
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import html, junit, markdown, model, sarif
from gguf_conformance.reports.reading import from_dict
from tests.support.command import command, strict_json
from tests.support.drafts import Draft, text

SCHEMA = json.loads((FOLDER / "report.schema.json").read_text("utf-8"))
MARKUP = "</td><script>x()</script><img src=x> `` ` | [a](http://b) @all \x1b[2J\x00\n::error::a\n##[error]b ]]> \udcff"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, plain = tmp_path_factory.mktemp("pair"), Draft.of("llama/plain")
    marked = plain.keys({f"::{MARKUP}": text("a"), "general.name": text(MARKUP)}).write(folder / "a.gguf")
    changed = Draft.of("llama/tied").keys({"general.license": text(MARKUP)}).write(folder / "::<b>##[x] `.gguf")
    return marked, changed


@pytest.fixture(scope="module")
def reports(pair, llama):
    ran = run(target=llama, cases=["*/qwen35/mtp/*", "reject/llama/empty", "load/clip/*"], hashes=True)
    return {"run": ran, "diff": diff(*pair, hashes=True), "check": check(pair)}


@pytest.mark.parametrize("name", ["run", "diff", "check"])
def test_json_is_valid_and_reads_back_whole(reports, name, tmp_path):
    jsonschema.validate(reports[name].to_dict(), SCHEMA)
    (tmp_path / "report.json").write_text(reports[name].to_json(), "utf-16")
    assert report(tmp_path / "report.json").to_json() == reports[name].to_json()


def test_the_schema_has_every_field():
    top, defined = SCHEMA["properties"], SCHEMA["$defs"]
    for kind, schema in (
        (model.Report, SCHEMA),
        (model.TargetInfo, defined["target"]),
        (model.PluginInfo, top["plugins"]["items"]),
        (model.BaselineInfo, top["baseline"]),
        (model.GateInfo, top["gate"]),
        (model.SelectionInfo, top["selection"]),
        (model.Result, defined["result"]),
        (model.Outputs, defined["outputs"]),
        (model.Deviation, defined["deviation"]),
        (model.Finding, defined["finding"]),
        (model.Item, defined["item"]),
    ):
        assert set(schema["properties"]) == {field.name for field in dataclasses.fields(kind)}


def test_junit_counts_what_the_report_does(reports):
    ran, changed = (ElementTree.fromstring(junit.render(reports[name])) for name in ("run", "diff"))
    not_passed = [result for result in reports["run"].results if result.status != "pass"]
    assert [ran.get(name) for name in ("tests", "failures", "skipped")] == [
        str(count) for count in (len(reports["run"].results), 0, len(not_passed))
    ]
    assert changed.get("failures") == "1"
    assert "output.weight" in changed.find(".//failure").text


def test_sarif_leaves_known_findings_out(reports):
    ran, changed = (strict_json(sarif.render(reports[name]))["runs"][0] for name in ("run", "diff"))
    assert (ran["results"], bool(changed["results"])) == ([], True)
    assert {each["ruleId"] for each in changed["results"]} <= {
        each["id"] for each in changed["tool"]["driver"]["rules"]
    }


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert not {"src", "href"} & dict(attrs).keys()

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_html(reports):
    page = Tags(html.render(reports["diff"]))
    assert page.tags.count("script") == 1
    assert "<script>x()</script>" in page.text


def test_text_stays_text_in_markdown(reports):
    page = Tags(MarkdownIt("commonmark").enable("table").render(markdown.render(reports["diff"])))
    assert set(page.tags) <= {"h2", "h3", "p", "strong", "br", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert "<script>x()</script>" in page.text


def test_markdown_fits_in_a_comment(reports):
    [result] = reports["diff"].results
    findings = [dataclasses.replace(result.findings[0], rule=f"rule.{number}") for number in range(5000)]
    huge = dataclasses.replace(reports["diff"], results=(dataclasses.replace(result, findings=tuple(findings)),))
    page = markdown.render(huge)
    assert len(page) < 65536
    assert "left out" in page


@pytest.mark.parametrize(
    "options", [["-v"], *([f"--{kind}", "-"] for kind in ("json", "junit", "markdown", "sarif", "html"))]
)
def test_no_output_speaks_to_a_terminal_or_a_runner(pair, options):
    finished = command("diff", pair[0].name, pair[1].name, *options, cwd=pair[0].parent)
    assert (finished.returncode, "output.weight" in finished.stdout) == (1, True)
    assert not re.search(r"^\s*::|##\[|[\x00\x1b]", finished.stdout + finished.stderr, re.M)


def test_an_output_cannot_replace_an_input_or_another_output(pair, tmp_path):
    before = pair[0].read_bytes()
    assert command("diff", *pair, "--html", pair[0]).returncode == 2
    assert command("diff", *pair, "--html", tmp_path / "x", "--junit", tmp_path / "x").returncode == 2
    assert (pair[0].read_bytes(), list(tmp_path.iterdir())) == (before, [])


def test_a_part_without_required_fields_must_still_be_an_object(reports):
    with pytest.raises(ValueError, match=r"report\.gate"):
        from_dict({**strict_json(reports["diff"].to_json()), "gate": 3})
