"""Inputs as people have them, waivers, and many files at once."""

import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.generators.faults import FAULTS
from gguf_conformance.generators.faults.companions import adapter
from gguf_conformance.generators.faults.fault import valid
from gguf_conformance.generators.faults.files import ollama_store
from tests.support.command import command
from tests.support.drafts import Draft, text
from tests.support.findings import subjects
from tests.support.shards import write_shards

MODEL = Draft.of("llama/minimal")
BROKEN = MODEL.without("output_norm.weight")


def statuses(report, folder):
    return {result.id.removeprefix(f"{folder}/"): result.status for result in report.results}


@pytest.fixture
def repository(tmp_path):
    for name in ("UD-Q2_K_XL", "other/deep"):
        (tmp_path / name).mkdir(parents=True)
    write_shards(MODEL, tmp_path / "UD-Q2_K_XL", [0, 3, 3, 3, 3], "Model")
    write_shards(MODEL, tmp_path / "other/deep", [4], "Model")[0].write_bytes(b"")
    BROKEN.write(tmp_path / "broken.gguf")
    MODEL.write(tmp_path / "mödel one.GGUF")
    (tmp_path / "README.md").write_text("not a model")
    (tmp_path / "other" / "loop").symlink_to(tmp_path)
    return tmp_path


EXPECTED = {
    "UD-Q2_K_XL/Model-00001-of-00006.gguf": "pass",
    "broken.gguf": "fail",
    "mödel one.GGUF": "pass",
    "other/deep/Model-00001-of-00002.gguf": "fail",
}


def test_a_folder_of_quants_and_shard_sets(repository):
    assert statuses(check(repository), repository) == EXPECTED


def test_local_processes_give_the_same_report(repository):
    assert check(repository, jobs=2) == check(repository)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_report_and_reuses_no_result(repository):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert check(repository, scheduler=cluster.scheduler_address) == check(repository)
        Draft.of("llama/plain").write(repository / "broken.gguf")
        assert statuses(check(repository, scheduler=cluster.scheduler_address), repository)["broken.gguf"] == "pass"


def test_a_hugging_face_cache(tmp_path):
    root = tmp_path / "models--org--repo"
    for name in ("blobs", "snapshots/abc", ".no_exist/abc"):
        (root / name).mkdir(parents=True)
    for number, (name, shard) in enumerate(MODEL.shards([7]).items()):
        shard.write(root / "blobs" / str(number))
        (root / "snapshots/abc" / name).symlink_to(f"../../blobs/{number}")
    (root / "snapshots/abc/pruned.gguf").symlink_to("../../blobs/gone")
    (root / ".no_exist/abc/asked-for.gguf").touch()
    assert statuses(check(tmp_path), root / "snapshots/abc") == {
        "model-00001-of-00002.gguf": "pass",
        "pruned.gguf": "error",
    }


def test_an_ollama_store(tmp_path, monkeypatch):
    layers = {"model": MODEL.encode(), "template": b"{{ .Prompt }}", "adapter": adapter(MODEL, 16).encode()}
    store = valid("store", lambda _: ollama_store(layers)).write(MODEL, tmp_path)
    monkeypatch.setenv("OLLAMA_MODELS", str(store))
    for name in ("ollama:tiny:latest", "ollama:tiny", "ollama:library/tiny"):
        report = check(name)
        assert [(result.id, result.status) for result in report.results] == [
            (name, "pass"),
            (f"{name} (layer 2, adapter)", "fail"),
        ]
    assert check(store).results == check("ollama:tiny:latest").results
    for name, words in (("ollama:tiny:v2", "is not in"), ("ollama:../tiny", "not an Ollama model")):
        with pytest.raises(ConformanceError, match=words):
            check(name)


WAIVER = """[tool.gguf-conformance]
[[tool.gguf-conformance.waivers]]
rule = "tensors.missing"
reason = "Our runtime has no final norm."
paths = ["a.gguf"]
subjects = "output_norm.*"
"""


def test_a_waiver_covers_only_its_rule_paths_and_subjects(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "pyproject.toml").write_text(WAIVER, "utf-8-sig")
    monkeypatch.chdir(tmp_path / "sub")
    paths = [BROKEN.write(tmp_path / name) for name in ("a.gguf", "b.gguf")]
    assert statuses(check(paths), tmp_path) == {"a.gguf": "known", "b.gguf": "fail"}
    shown = command("check", paths[0], cwd=tmp_path)
    assert (shown.returncode, "waived: Our runtime has no final norm." in shown.stdout) == (0, True)
    assert check(BROKEN.without("token_embd.weight").write(paths[0])).exit_code == 1


def test_ignoring_a_rule_cannot_make_an_unknown_architecture_pass(tmp_path):
    [cut] = [fault for fault in FAULTS if fault.name == "cut-in-the-data"]
    path = cut.write(MODEL.keys({"general.architecture": text("novel")}), tmp_path)
    report = check(path, ignore=cut.rule)
    assert (report.exit_code, report.results[0].status, list(subjects(report))) == (2, "unsupported", [cut.rule])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('reason = "Our runtime has no final norm."', "", "waiver 1 needs a text 'reason'"),
        ("tensors.missing", "tensor.missing", "there is no rule 'tensor.missing'"),
        ("paths", "files", "unknown field 'files'"),
        ("]\n", "\n", "no valid waivers"),
    ],
)
def test_a_bad_waiver_is_refused_with_the_cause(tmp_path, old, new, words):
    (tmp_path / "waivers.toml").write_text(WAIVER.replace(old, new, 1))
    with pytest.raises(ConformanceError, match=words):
        check(MODEL.write(tmp_path / "a.gguf"), config=tmp_path / "waivers.toml")
