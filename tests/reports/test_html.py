"""The HTML report of a run. Its script is tried in Chromium."""

import base64
import hashlib
import os
import re
import shutil
import subprocess

import pytest

from gguf_conformance.reports import html
from tests.reports.test_ladders import LADDER
from tests.support.made_up_reports import mended, report_of, with_a_dropped_key
from tests.support.oracles import missing_oracle

CLICKS = """
const seen = [];
const note = () => seen.push(`${byId("count").textContent}, ${list.children.length} rows`);
const click = (selector) => note(document.querySelector(selector).click());
note();
click("#more");
click('[data-name="mtp-array-length"]');
seen.push(list.lastElementChild.textContent.includes("before the fix"));
click("#narrowed");
click('[data-suite="resave"][data-architecture="arch1"]');
click('[data-outcome="known"]');
click('input[value="fail"]');
search.value = "OTHER_49 arch49";
note(search.dispatchEvent(new Event("input", { bubbles: true })));
document.body.textContent = seen.join("; ");
"""


@pytest.fixture(scope="module")
def page():
    return html.render(report_of(with_a_dropped_key(mended()), against="base.json"))


def test_the_news_come_first(page):
    headings = [each.strip() for each in re.findall("<h[12][^>]*>([^<]+)", page)]
    assert headings == ["FAIL", "New", "Uncovered", "Fixed", "Known", "What was compared", "Architectures", "Results"]


def test_a_page_does_not_grow_by_an_element_for_each_result(page):
    assert page.count('<details class="result"') == 50 + 1
    # 480 results have this finding.
    assert page.partition('<div id="fragments"')[2].count("tokenizer.chat_template is wrong") == 1


def body_after(script, page, tmp_path):
    if not shutil.which("chromium"):
        missing_oracle("Chromium is not installed")
    # The page's policy lets only the scripts run whose hashes it has.
    allowed = f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
    (tmp_path / "page.html").write_text(f"{page.replace('script-src', allowed)}<script>{script}</script>", "utf-8")
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    # Chromium does not start as root with its sandbox.
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    browser = ["chromium", *options, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(browser, capture_output=True, text=True, timeout=120, check=True).stdout
    return re.search("<body>(.*)</body>", shown)[1]


@pytest.mark.slow
def test_a_file_in_a_ladders_table_opens_its_result(tmp_path):
    script = """
    document.querySelector('[data-result$="Q8_0.gguf"]').click();
    document.body.textContent = [...list.children].map((row) => [row.open, row.querySelector("code").textContent]);
    """
    assert body_after(script, html.render(LADDER), tmp_path) == f"true,{LADDER.results[2].id}"


@pytest.mark.slow
def test_the_filters_work(page, tmp_path):
    assert body_after(CLICKS, page, tmp_path).split("; ") == [
        "481 of 481, 50 rows",
        "481 of 481, 200 rows",
        "20 of 481, 20 rows",
        "true",
        "481 of 481, 50 rows",
        "8 of 481, 8 rows",
        "10 of 481, 10 rows",
        "480 of 481, 50 rows",
        "1 of 481, 1 rows",
    ]
