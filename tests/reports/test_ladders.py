"""A ladder's table and charts."""

import math
import re
from dataclasses import replace

import jsonschema
import pytest
from markdown_it import MarkdownIt

from gguf_conformance import check, quantize, report
from gguf_conformance.reports import Quality, Result, Severity, Status, charts, html, markdown
from gguf_conformance.reports.ladders import tables_of
from gguf_conformance.reports.model import Size
from tests.reports.test_formats import MARKUP, SCHEMA, Tags
from tests.support.drafts import Draft
from tests.support.made_up_reports import finding, report_of


def member(name, megabytes, *findings, **figures):
    return Result(
        id=f"/home/me/quants/{name}",
        status=Status.PASS,
        findings=findings,
        size=Size(bytes=megabytes * 10**6, parameters=10**8, bits_per_weight=megabytes * 0.08),
        ladder="/home/me/quants/Tiny-F16.gguf",
        quality=Quality(tokens=1024, chunk_length=512, text_sha256="ab" * 32, **figures) if figures else None,
    )


def checked(*results, **scope):
    return report_of(results, command="check", scope={"depth": "data", "source": "Tiny", **scope})


def table_rows(page):
    return [
        [cell.strip() for cell in line.strip("|").split("|")] for line in page.splitlines() if line.startswith("| ")
    ]


LADDER = checked(
    member("Tiny-Q4_0.gguf", 56, finding("ladder.hparam", "a", severity=Severity.WARNING), kl_divergence=0.1),
    member("Tiny-F16.gguf", 200, kl_divergence=0.0),
    member("Q8_0/Tiny-Q8_0.gguf", 106, kl_divergence=0.001),
)


def test_the_table_for_a_model_card():
    page = markdown.render(LADDER).partition("### New")[0]
    assert table_rows(page) == [
        ["File", "Size", "Bits per weight", "KL divergence", "Verdict"],
        ["`Tiny-F16.gguf`", "200.0 MB", "16.00", "0.0000", "pass"],
        ["`Q8_0/Tiny-Q8_0.gguf`", "106.0 MB", "8.48", "0.0010", "pass"],
        ["`Tiny-Q4_0.gguf`", "56.0 MB", "4.48", "0.1000", "pass (warning ladder.hparam)"],
    ]
    assert ("### Ladder `Tiny`" in page, "1,024 tokens" in page, "/home" in page) == (True, True, False)


def test_the_table_says_what_was_not_checked():
    [table] = tables_of(checked(member("a.gguf", 2), member("b.gguf", 1), depth="header"))
    assert table.caption == "Only headers were checked. Divergence was not measured."
    [table] = tables_of(checked(member("a.gguf", 2), replace(member("b.gguf", 1), blocked={"source.values": "why"})))
    assert [row.remark for row in table.rows] == ["", "rules not run"]


def test_a_file_that_cannot_be_read_is_not_left_out():
    broken = Result(
        id="/home/me/quants/Tiny-Q2_K.gguf", status=Status.FAIL, findings=(finding("container.not-gguf", "a"),)
    )
    others = tables_of(checked(*LADDER.results, broken))[1]
    assert [(row.file, row.outcome, row.remark) for row in others.rows] == [
        ("Tiny-Q2_K.gguf", "fail", "error container.not-gguf")
    ]


def test_an_encoder_has_its_cosine_similarity():
    [table] = tables_of(
        checked(member("a.gguf", 2, cosine_similarity=1.0), member("b.gguf", 1, cosine_similarity=0.98))
    )
    assert (table.headers[-1], table.rows[1].figures[-1]) == ("Cosine similarity", "0.98000")
    assert [point.row.file for point in charts.divergence_by_size(table).points] == ["b.gguf", "a.gguf"]


def test_each_point_is_where_the_axes_say():
    chart = charts.divergence_by_size(tables_of(LADDER)[0])
    xs, ys = ({tick.label: tick.place for tick in ticks} for ticks in (chart.x_ticks, chart.y_ticks))
    points = {point.label: point for point in chart.points}
    assert ([points["Q4_0"].y, points["Q8_0"].y], chart.lossless) == ([ys["0.1"], ys["0.001"]], ["F16"])
    assert xs["50.0 MB"] < points["Q4_0"].x < xs["60.0 MB"] < xs["100.0 MB"] < points["Q8_0"].x < xs["110.0 MB"]


@pytest.mark.parametrize("divergence", [0.5, math.inf])
def test_labels_of_equal_members_do_not_overlap(divergence):
    [table] = tables_of(checked(*(member(f"{name}.gguf", 1, kl_divergence=divergence) for name in "abc")))
    assert len({point.label_y for point in charts.divergence_by_size(table).points}) == 3


def test_text_stays_text():
    odd = replace(
        member(f"Tiny-{MARKUP.replace('/', '')}", 1, kl_divergence=1.0),
        tensor_errors={MARKUP: 1.0, f'blk.0."{MARKUP}': 0.1},
    )
    marked = checked(*LADDER.results[1:], odd, source=MARKUP)
    page = Tags(html.render(marked))
    assert (page.tags.count("script"), page.tags.count("circle"), "img" in page.tags) == (1, 2, False)
    page = Tags(MarkdownIt("commonmark").enable("table").render(markdown.render(marked)))
    assert set(page.tags) <= {"h2", "h3", "p", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.tags.count("td") == 3 * 5


def test_a_long_ladder_fits_in_a_comment():
    page = markdown.render(checked(*(member(f"Tiny-{'x' * 150}{number}.gguf", 1) for number in range(500))))
    assert (len(page) < 65536, "### Ladder" in page, "more files left out" in page) == (True, True, True)


def test_a_stored_report_has_the_table_and_each_tensors_error(tmp_path):
    parent = Draft.of("llama/f16-wide").write(tmp_path / "Tiny-F16.gguf")
    quantize(parent, tmp_path / "Tiny-Q8_0.gguf", "Q8_0")
    fresh = check(tmp_path, source=parent)
    jsonschema.validate(fresh.to_dict(), SCHEMA)
    (tmp_path / "report.json").write_text(fresh.to_json())
    stored = report(tmp_path / "report.json")
    assert [float(row[2]) for row in table_rows(markdown.render(stored))[1:]] == pytest.approx([16, 8.5], abs=0.1)
    # Rounding uniform weights to 255 levels leaves 1/254 of their RMS.
    [error] = set(re.findall(r'title="blk\.1\.ffn_up\.weight: ([^"]+)"', html.render(stored)))
    assert float(error) == pytest.approx(1 / 254, rel=0.1)
