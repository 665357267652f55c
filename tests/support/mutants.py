"""Damage input, and assert that it ends in a report or a `ConformanceError`. For the tests and for `make fuzz`."""

import json
import tomllib
from contextlib import suppress

import pytest
import tomli_w

from gguf_conformance import ConformanceError, convert, diff, inspect
from gguf_conformance.baselines.baseline_file import read_baseline
from gguf_conformance.container import FormatError, Value, ValueType, open_model
from gguf_conformance.generators.checkpoints.families import FAMILY_CASES
from gguf_conformance.reports.json_format import to_json
from gguf_conformance.reports.text import render
from gguf_conformance.rules.judge import judge, judge_files, judge_format
from tests.support.drafts import Draft, u32, zeros

EDGES = [0, 1, 2, 3, 7, 64, 513, 2**16, 2**31 - 1, 2**31, 2**32 - 1]
WIDE_EDGES = [*EDGES, 2**32, 2**61, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
ODD_DATA = [None, True, -1, 0, 3, 2**40, 10**400, 1.5, "", "\0", "é", "F8_E4M3", "I8", [], [0], [[1, 2]], {}, {"a": 1}]


def damaged(random, original, end):
    """Bytes with a field overwritten by an edge value, or a run inserted or removed, before `end`."""
    mutant = bytearray(original)
    for _ in range(random.choice([1, 1, 2])):
        at, width = random.randrange(end), random.choice([1, 1, 4, 8])
        field = random.choice(WIDE_EDGES).to_bytes(8, "little")[:width]
        mutant[at : at + random.choice([width] * 8 + [0, 2 * width])] = field
    return bytes(mutant)


def altered(random, document):
    """A document with one part, at any depth, replaced or removed."""
    if not isinstance(document, dict | list) or not document or random.random() < 0.1:
        return random.choice(ODD_DATA)
    copy = document.copy()
    part = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if random.random() < 0.1:
        del copy[part]
    else:
        copy[part] = altered(random, copy[part])
    return copy


def mutated(random, content):
    """JSON or TOML, usually still well formed; or anything else, damaged."""
    if random.random() < 0.9:
        for loads, dumps in ((json.loads, json.dumps), (tomllib.loads, tomli_w.dumps)):
            # TOML has no null, and no document but a table.
            with suppress(ValueError, TypeError, AttributeError, RecursionError):
                return dumps(altered(random, loads(content.decode()))).encode()
    return damaged(random, content, max(len(content), 1))


def assert_is_handled(original, mutant):
    report = diff(original, mutant)
    assert report.exit_code in (0, 1)
    assert render(report, verbose=True)
    assert json.loads(report.to_json())
    try:
        model = open_model(mutant)
    except FormatError:
        assert report.exit_code == 1
        with pytest.raises(ConformanceError):
            inspect(mutant)
    else:
        # `check` would turn an exception into a result, and start a process for each template.
        assert to_json([judge(model).findings, judge_format(model).findings, inspect(mutant)])


SMALL = Draft(
    {"a": u32(1), "a1": Value.array(ValueType.STRING, ["x"]), "b": Value(ValueType.BOOL, True)},
    {each.name: each for each in (zeros("t", (8, 2)), zeros("t1", (32,), "Q8_0"), zeros("u", (2, 1, 2), "F16"))},
)


def assert_agrees_with_ggml(oracle, path):
    try:
        model = open_model(path)
        rules = {finding.rule for finding in judge_files(model).findings}
    except FormatError as error:
        rules = {error.message}
    if rules == {"container.data-truncated"}:
        # Asked for no data, ggml misses this unless the header's padding is cut or the size is past counting.
        [file] = model.files
        rules = rules if file.size < file.data_start or file.data_end >= 2**64 else set()
    assert (oracle.ask("parses", str(path), timeout=60) is True) == (not rules), (rules, oracle.output)


BASELINE = b"""
version = 1
[[defect]]
id = "a"
reason = "b"
cpu_dependent = true
[[defect.match]]
cases = ["resave/*"]
diff.metadata = ["general.*"]
"load.failed" = "load"
"""


def assert_baseline_is_handled(path, content):
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        baseline = read_baseline(path)
    except ConformanceError as error:
        assert str(error).startswith(f"{path} is not a valid baseline: ")
    else:
        matches = [match for defect in baseline.defects for match in defect.matches]
        subjects = [each.subject for match in matches for each in sum(match.symptoms.values(), ())]
        assert all(isinstance(glob, str) for glob in sum((match.cases for match in matches), tuple(subjects)))


class Checkpoints:
    """One of each family. `files` are their configs and tokenizers."""

    def __init__(self, folder):
        sources = [case.write(folder / case.id) for case in FAMILY_CASES]
        self.files = [path for source in sources for path in sorted(source.iterdir()) if path.suffix != ".safetensors"]
        self.out = folder / "out.gguf"

    def assert_is_handled(self, path, content):
        original = path.read_bytes()
        try:
            path.write_bytes(content)
            convert(path.parent, self.out)
        except ConformanceError:
            assert not self.out.exists()
        else:
            assert not judge_files(open_model(self.out)).findings
        finally:
            path.write_bytes(original)
            self.out.unlink(missing_ok=True)
