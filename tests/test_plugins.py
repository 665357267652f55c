"""Architectures declared outside the package."""

import hashlib
import json
import os
import pkgutil
import re

import jsonschema
import pytest

from docs.generate import ROOT
from gguf_conformance import ConformanceError, check, diff, generate, report, run, verify
from gguf_conformance.architectures import families
from gguf_conformance.architectures.registry import architectures, declaration_of
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports.text import render
from tests.support.command import command
from tests.support.drafts import Draft, f32, zeros
from tests.support.findings import subjects, warnings

[EXAMPLE] = re.findall(
    r"```python\n(from functools .*?)```",
    (ROOT / "docs" / "adding-an-architecture.md").read_text("utf-8"),
    re.S,
)
QWEN3 = """
from gguf_conformance.plugins import architecture, blocks as b, keys as k

@architecture("qwen3", keys=[k.RMS_EPSILON, k.FULL_ROPE])
def qwen3(model):
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield from b.qk_norms(block)
        yield from b.gated_ffn(block)
"""


@pytest.fixture
def write(tmp_path):
    def write(code, name="fork.py"):
        (tmp_path / name).write_text(code, "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def novel(write, tmp_path):
    """The plugin of the docs, and two of its models."""
    plugin = write(EXAMPLE)
    generate(tmp_path / "models", architectures="acme", plugins=plugin)
    return plugin, [tmp_path / "models" / "acme" / f"{name}.gguf" for name in ("plain", "tied")]


def test_every_family_is_in_the_catalogue():
    assert list(families.FAMILIES) == sorted(module.name for module in pkgutil.iter_modules(families.__path__))


def test_an_architecture_alone_is_the_catalogues():
    assert [name for name, each in architectures().items() if declaration_of(name) is not each] == []
    assert [declaration_of(name) for name in (None, "", "llama5", "../llama")] == [None] * 4


def test_a_new_architecture_reaches_every_worker_and_the_report(write):
    plugin = write(EXAMPLE)
    options = ["--target", "reference", "--arch", "acme", "--arch", "qwen3vl*", "--jobs", "2", "--json", "-"]
    finished = command("run", "--plugin", plugin, *options)
    document = json.loads(finished.stdout)
    own = [result for result in document["results"] if "/acme/" in result["id"]]
    assert (finished.returncode, {result["status"] for result in own}) == (0, {"pass"})
    assert {result["id"].partition("/")[0] for result in own} == {"load", "resave", "quantize", "split"}
    sha256 = hashlib.sha256(plugin.read_bytes()).hexdigest()
    assert document["plugins"] == [
        {"name": "fork.py", "sha256": sha256, "architectures": ["acme"], "replaces": [], "given": str(plugin)}
    ]
    jsonschema.validate(document, json.loads((FOLDER / "report.schema.json").read_bytes()))


def test_the_reference_target_judges_by_the_plugin(write):
    """The built-in declaration would refuse this tensor."""
    plugin = write(QWEN3 + "        yield block.weight('extra', 8)\n")
    assert run(target="reference", architectures="qwen3", suites="load", plugins=plugin).exit_code == 0


def test_a_replacement_is_what_llama_cpp_gets(write, llama):
    options = {"target": llama, "suites": "load", "architectures": "qwen3"}
    right = run(**options, plugins=write(QWEN3))
    assert ({result.status for result in right.results}, right.plugins[0].replaces) == ({"pass"}, ("qwen3",))
    wrong = run(**options, plugins=write(QWEN3.replace("yield from b.qk_norms(block)", "")))
    assert (wrong.exit_code, set(subjects(wrong)["load.failed"])) == (1, {"blk.0.attn_k_norm.weight"})
    assert f"--plugin {wrong.plugins[0].given} --case" in render(wrong)
    assert (run(**options).plugins, architectures()["qwen3"].family) == (None, "qwen")


def test_a_replacement_keeps_the_forward_pass_or_gives_its_own(write, llama):
    def status(code):
        report = run(target=llama, cases="forward/qwen3/plain", architectures="qwen3", plugins=write(code))
        return report.results[0].status

    own = EXAMPLE.replace('"acme"', '"qwen3"')
    assert (status(QWEN3), status(own), status(own.replace("model[GATE_LIMIT]", "0"))) == ("pass", "fail", "pass")


def test_the_fault_corpus_does_not_depend_on_a_replacement(write):
    plugin = write(QWEN3.replace('"qwen3"', '"llama"'))
    made = run(target="reference", cases="reject/llama/empty", architectures="llama", plugins=plugin)
    assert [result.status for result in made.results] == ["pass"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_check_and_its_certificate(novel, tmp_path, jobs):
    plugin, models = novel
    assert {result.status for result in check(models).results} == {"unsupported"}
    checked = check(models, plugins=plugin, jobs=jobs, certificate=tmp_path / "certificate.json")
    predicate = json.loads((tmp_path / "certificate.json").read_bytes())["predicate"]
    assert (checked.exit_code, predicate["result"]) == (0, "pass")
    assert predicate["plugins"] == [
        {"name": "fork.py", "sha256": checked.plugins[0].sha256, "architectures": ["acme"], "replaces": []}
    ]
    damaged = Draft.read(models[0]).without("blk.1.ffn_up.weight").write(tmp_path / "damaged.gguf")
    assert subjects(check([damaged, *models], plugins=plugin, jobs=jobs)) == {
        "tensors.missing": ["blk.1.ffn_up.weight"]
    }


@pytest.mark.slow
def test_a_cluster_gets_the_plugin_without_its_file(novel):
    from distributed import LocalCluster

    plugin, models = novel
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert check(models, plugins=plugin, scheduler=cluster.scheduler_address).exit_code == 0


def test_a_replacement_makes_a_certificate_partial(write, tmp_path):
    model = Draft.of("qwen3/minimal").write(tmp_path / "a.gguf")
    check(model, plugins=write(QWEN3), certificate=tmp_path / "certificate.json")
    verified = verify(tmp_path / "certificate.json", model)
    assert warnings(verified) == {"certificate.partial": ["declaration replaced by fork.py"]}


def test_diff_knows_the_plugins_defaults(novel, tmp_path):
    plugin, [model, _] = novel
    without = Draft.read(model).keys({"acme.gate_limit": None})
    a, b = without.write(tmp_path / "a"), without.keys({"acme.gate_limit": f32(7.0)}).write(tmp_path / "b")
    assert (diff(a, b, strict=True).exit_code, diff(a, b, strict=True, plugins=plugin).exit_code) == (1, 0)


def test_list_and_generate(novel, tmp_path):
    plugin, _ = novel
    assert "load/acme/plain" in command("list", "cases", "--arch", "acme", "--plugin", plugin).stdout
    assert json.loads((tmp_path / "models" / "manifest.json").read_bytes())["plugins"][0]["name"] == "fork.py"


def test_reports_under_other_plugins_do_not_merge(write, tmp_path):
    options = {"target": "reference", "architectures": "qwen3", "suites": "load"}
    (tmp_path / "1.json").write_text(run(**options, shard="1/2").to_json())
    (tmp_path / "2.json").write_text(run(**options, shard="2/2", plugins=write(QWEN3)).to_json())
    with pytest.raises(ConformanceError, match="other plugins"):
        report([tmp_path / "1.json", tmp_path / "2.json"])


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("def qwen3(model):", "def qwen3(model)", 5, "SyntaxError"),
        ("import architecture,", "import architektur,", 2, "ImportError"),
        ("k.FULL_ROPE]", "k.FULL_ROPE], mpt=None", 4, "mpt"),
        ("b.gated_ffn(block)", "b.gated_fnn(block)", 11, "gated_fnn"),
        ("b.gated_ffn(block)", "b.gated_ffn(block, block[k.SLIDING_WINDOW])", 11, "sliding_window"),
        ("yield from b.gated_ffn(block)", "yield b.gated_ffn(block)", 4, "AttributeError"),
        ("k.RMS_EPSILON,", "k.RMS_EPSILON.but(sample=lambda model: 1 / 0),", 4, "ZeroDivisionError"),
        ("k.RMS_EPSILON,", "k.BLOCK_COUNT.but(sample=0),", 4, "block_count"),
        ('"qwen3"', '"my/model"', 4, "slash"),
        ("\n@architecture", "raise SystemExit(0)\n@architecture", 3, "SystemExit"),
        ("\n@architecture", '@architecture("qwen3")\n@architecture', 3, "already declared"),
    ],
)
def test_a_broken_plugin_is_named_with_its_line(write, old, new, line, words):
    plugin = write(QWEN3.replace(old, new))
    with pytest.raises(ConformanceError, match=rf"fork\.py:{line}: .*{words}"):
        run(target="reference", architectures="gpt2", plugins=plugin)


def test_a_plugin_that_breaks_only_on_a_users_file_is_named_too(write, tmp_path):
    plugin = write(QWEN3 + "        assert not block.has('stray.weight')\n")
    draft = Draft.of("qwen3/plain")
    stray = draft.with_tensor(zeros("blk.0.stray.weight", (4,))).write(tmp_path / "a.gguf")
    checked = check(stray, plugins=plugin)
    assert (checked.exit_code, "fork.py:12: AssertionError" in checked.results[0].reason) == (2, True)


@pytest.mark.parametrize("name", ["run", "check", "diff", "generate", "list"])
def test_every_command_exits_2_on_a_broken_one(write, tmp_path, name):
    model = Draft.of("gpt2/plain").write(tmp_path / "a.gguf")
    arguments = {"check": [model], "diff": [model, model], "generate": [tmp_path / "out"], "list": ["architectures"]}
    finished = command(name, *arguments.get(name, []), "--plugin", write("\nnothing"))
    assert (finished.returncode, "fork.py:2: NameError" in finished.stderr) == (2, True)


@pytest.mark.parametrize(("content", "words"), [(b"x = 1", "declares no architecture"), (b"\xe9\xff", "not a plugin")])
def test_a_file_that_is_no_plugin(tmp_path, content, words):
    (tmp_path / "other.py").write_bytes(content)
    with pytest.raises(ConformanceError, match=words):
        run(target="reference", plugins=tmp_path / "other.py")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plugin_as_windows_saves_it_and_that_prints(tmp_path, encoding):
    (tmp_path / "fork.py").write_text(EXAMPLE + "print('é')", encoding, newline="\r\n")
    finished = command("list", "architectures", "--arch", "acme", "--plugin", tmp_path / "fork.py", "--json", "-")
    assert [each["name"] for each in json.loads(finished.stdout)] == ["acme"]


def test_a_report_never_overwrites_a_plugin(write):
    plugin = write(QWEN3)
    assert command("run", "--target", "reference", "--plugin", plugin, "--json", plugin).returncode == 2
    assert plugin.read_text() == QWEN3


def test_an_installed_plugin_applies_by_itself_and_one_nearby_does_not(novel, write, tmp_path):
    plugin, models = novel
    write('[tool.gguf-conformance]\n[project.entry-points."gguf_conformance.plugins"]\nacme = "fork"', "pyproject.toml")
    write(EXAMPLE, "conftest.py")
    assert command("check", *models, cwd=tmp_path).returncode == 2

    site = tmp_path / "site"
    (site / "acme-1.dist-info").mkdir(parents=True)
    (site / "acme-1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (site / "acme-1.dist-info" / "entry_points.txt").write_text("[gguf_conformance.plugins]\nacme = acme_models\n")
    plugin.rename(site / "acme_models.py")
    path = os.pathsep.join([str(site), os.environ["PYTHONPATH"]])
    finished = command("check", *models, "--jobs", "2", "--json", "-", PYTHONPATH=path)
    assert (finished.returncode, [each["name"] for each in json.loads(finished.stdout)["plugins"]]) == (0, ["acme"])

    (site / "acme_models.py").write_text("\n\nimport absent_module")
    finished = command("check", *models, PYTHONPATH=path)
    assert (finished.returncode, "acme_models.py:3: ModuleNotFoundError" in finished.stderr) == (2, True)
