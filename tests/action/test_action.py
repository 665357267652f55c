"""action.yml's steps, executed on a scratch repository whose "build" links llama-cpp-python's."""

import json
import re
import runpy
import shutil
import subprocess

import pytest
import yaml

from docs.generate import ROOT
from gguf_conformance.errors import ConformanceError
from gguf_conformance.targets.discovery import installed_package
from tests.support.github import ACTION, Runner

SCRIPTS = ROOT / ".github" / "action"
commits = runpy.run_path(SCRIPTS / "commits.py")

# A commit with the file `drop` loses that architecture.
BUILD = r"""
echo "$(git log -1 --format=%s) $LD_LIBRARY_PATH" >> "$BUILT"
mkdir -p build/bin && ln -s "$PACKAGE/include" include && ln -s "$PACKAGE"/llama_cpp/lib/libggml* build/bin
if [ -e drop ]; then
    perl -pe 's/starcoder2\0/starcodeR2\0/g' "$PACKAGE/llama_cpp/lib/libllama.so" > build/bin/libllama.so
else
    ln -s "$PACKAGE/llama_cpp/lib/libllama.so" build/bin
fi
"""
# The first fails in every build.
GATE = {"target": "llama.cpp", "base": "auto", "build": BUILD, "cases": "resave/llama/plain\nload/starcoder2/plain\n"}


def git(folder, *arguments):
    return commits["git"](folder, "-c", "user.name=a", "-c", "user.email=a@example.invalid", *arguments)


class Origin:
    """`main` is old, fork, tip. `good` and `bad` leave it at fork, and each has a trial merge into tip."""

    def __init__(self, folder):
        self.folder, self.sha = folder, {}
        git(folder, "init", "--initial-branch=main")
        git(folder, "config", "uploadpack.allowAnySHA1InWant", "true")
        for name in ("old", "fork", "tip"):
            self._commit(name, name)
        for name, file in (("good", "good"), ("bad", "drop")):
            git(folder, "checkout", "-b", name, self.sha["fork"])
            self._commit(name, file)
            git(folder, "checkout", "-b", f"merge-{name}", "main")
            git(folder, "merge", name, "-m", f"merge-{name}")
            self.sha[f"merge-{name}"] = git(folder, "rev-parse", "HEAD")
        git(folder, "checkout", "main")

    def _commit(self, name, file):
        (self.folder / file).write_text(name)
        git(self.folder, "add", file)
        git(self.folder, "commit", "-m", name)
        self.sha[name] = git(self.folder, "rev-parse", "HEAD")

    def check_out(self, name, workspace, depth=("--depth=1",)):
        """As actions/checkout does."""
        checkout = workspace / "llama.cpp"
        checkout.mkdir(parents=True)
        git(checkout, "init")
        git(checkout, "remote", "add", "origin", self.folder.as_uri())
        git(checkout, "fetch", *depth, "origin", self.sha[name])
        git(checkout, "checkout", "FETCH_HEAD")
        return workspace

    def pull_request(self, name):
        """Its base is stale, as GitHub's may be."""
        return {"pull_request": {"head": {"sha": self.sha[name]}, "base": {"sha": self.sha["fork"]}}}


PUSH = {"repository": {"default_branch": "main"}}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    return Origin(tmp_path_factory.mktemp("origin"))


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path / "the runner")


@pytest.fixture
def built(llama, tmp_path, monkeypatch):
    """Gives the commit and the library path of each build since it was last asked."""
    log = tmp_path / "built"
    monkeypatch.setenv("BUILT", str(log))
    monkeypatch.setenv("PACKAGE", str(installed_package()[0]))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/mine")

    def since():
        lines = log.read_text().splitlines() if log.exists() else []
        log.write_text("")
        return dict(line.split(" ", 1) for line in lines)

    return since


def statuses(report):
    return {result["id"]: result["status"] for result in json.loads(report.read_text())["results"]}


@pytest.mark.slow
def test_a_gate_that_fails_still_fills_the_cache(origin, runner, built, tmp_path):
    workspace = origin.check_out("merge-bad", tmp_path / "bad")
    job = runner.run(workspace, GATE, origin.pull_request("bad"))
    assert (job.code, built()) == (1, dict.fromkeys(["tip", "merge-bad"], f"{runner.lib}:/mine")), job.log
    assert "target.unsupported" in job.summary
    assert statuses(workspace / "gguf-conformance.json")["resave/llama/plain"] == "known"
    assert len(git(workspace / "llama.cpp", "worktree", "list").splitlines()) == 1

    job = runner.run(origin.check_out("merge-good", tmp_path / "good"), GATE, origin.pull_request("good"))
    assert (job.code, list(built())) == (0, ["merge-good"]), job.log


@pytest.mark.slow
def test_a_push_fills_the_cache_for_a_pull_request_with_its_own_build(origin, runner, built, tmp_path):
    workspace = origin.check_out("tip", tmp_path / "push")
    job = runner.run(workspace, GATE, PUSH, GITHUB_REF="refs/heads/main", GITHUB_SHA=origin.sha["tip"])
    assert (job.code, list(built()), "Nothing was gated" in job.summary) == (0, ["tip"], True), job.log
    assert statuses(workspace / "gguf-conformance.json")["resave/llama/plain"] == "fail"

    workspace = origin.check_out("merge-good", tmp_path / "good")
    subprocess.run(["bash", "-ec", BUILD], cwd=workspace / "llama.cpp", check=True)
    built()
    job = runner.run(workspace, GATE | {"shard": "1/2"}, origin.pull_request("good"))
    assert (job.code, built(), len(statuses(workspace / "gguf-conformance.json"))) == (0, {}, 1), job.log


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"build": "exit 3"}, r"the build of the base failed \(exit code 3\)"),
        ({"build": "true"}, r"(?s)has no build of llama.cpp.*could not be tested \(exit code 2\)"),
        ({"against": "base.json"}, "not both"),
        ({"target": "."}, "must be the top of a git checkout"),
        ({"base": "--upload-pack=touch ../ran"}, "git fetch.*failed"),
    ],
)
def test_a_base_that_cannot_be_had_is_exit_2_and_is_not_cached(origin, runner, tmp_path, given, words):
    job = runner.run(origin.check_out("merge-good", tmp_path), GATE | given, origin.pull_request("good"))
    assert (job.code, runner.cache, (tmp_path / "ran").exists()) == (2, {}, False)
    assert re.search(words, job.log), job.log


def test_without_base_nothing_is_built_or_cached_and_inputs_stay_text(origin, runner, tmp_path):
    name = "$(touch ran) `touch ran` \"'"
    given = {"target": "reference", "shard": "1/2", "cases": "reject/llama/empty", "report": f"{name}.json"}
    job = runner.run(tmp_path, given | {"quick": "false"}, origin.pull_request("good"))
    assert (job.code, runner.cache, bool(job.summary)) == (0, {}, True), job.log
    assert {path.name for path in tmp_path.iterdir() if path.is_file()} == {f"{name}.json", f"{name}.html"}
    assert [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


def test_inputs_become_the_options_of_their_names(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "s.md")
    monkeypatch.setattr(subprocess, "call", lambda words: set(words[words.index("run") + 1 :]))
    named = {name: name.upper() for name in ("target", "device", "against", "baseline", "plugin", "shard")}
    inputs = {name: each.get("default") for name, each in ACTION["inputs"].items()} | named | {"quick": "true"}
    assert runpy.run_path(SCRIPTS / "steps.py")["run"](inputs, {}) == {
        *(f"--{name}={value}" for name, value in named.items()),
        *("--quick", "--json=gguf-conformance.json", "--html=gguf-conformance.html", "--markdown=s.md"),
    }


@pytest.mark.parametrize("depth", [("--depth=1",), ()], ids=["shallow", "whole"])
@pytest.mark.parametrize(
    ("checked_out", "event", "branch", "base"),
    [
        ("merge-good", "pull_request", None, "tip"),
        ("good", "pull_request", None, "fork"),
        ("merge-good", "merge_group", None, "tip"),
        ("tip", "push", "main", "tip"),
        ("good", "push", "good", "fork"),
        # A workflow of the default branch that checks out something else.
        ("good", "push", "main", "fork"),
    ],
)
def test_the_base_commit(origin, tmp_path, monkeypatch, checked_out, event, branch, base, depth):
    checkout = origin.check_out(checked_out, tmp_path, depth) / "llama.cpp"
    monkeypatch.setenv("GITHUB_REF", f"refs/heads/{branch}")
    monkeypatch.setenv("GITHUB_SHA", origin.sha["tip" if branch == "main" else checked_out])
    events = {
        "pull_request": origin.pull_request("good"),
        "merge_group": {"merge_group": {"base_sha": origin.sha["tip"]}},
        "push": PUSH,
    }
    assert commits["starting_commit"](checkout, events[event]) == origin.sha[base]


def test_a_pull_request_is_not_gated_by_a_checkout_of_its_base(origin, tmp_path):
    """That is what `pull_request_target` checks out. The branch may have moved on since the event."""
    for name in ("fork", "tip"):
        with pytest.raises(ConformanceError, match="does not hold the pull request"):
            commits["starting_commit"](
                origin.check_out(name, tmp_path / name) / "llama.cpp", origin.pull_request("good")
            )


def test_a_named_base_is_fetched(origin, tmp_path):
    assert commits["commit_of"](origin.check_out("good", tmp_path) / "llama.cpp", "main") == origin.sha["tip"]


def test_the_key_changes_with_all_that_the_report_depends_on(tmp_path, monkeypatch):
    shutil.copytree(SCRIPTS, tmp_path / ".github" / "action")
    key = runpy.run_path(tmp_path / ".github" / "action" / "cache_key.py")["cache_key"]
    source, plugin = tmp_path / "conformance" / "rule.py", tmp_path / "plugin.py"
    source.parent.mkdir()
    source.touch()
    plugin.touch()
    inputs = dict.fromkeys(ACTION["inputs"], "") | {"plugin": str(plugin)}
    keys = [key("a", inputs), key("b", inputs)]
    assert key("a", inputs | {"shard": "1/2", "baseline": "accepted.toml", "target": "elsewhere"}) == keys[0]
    keys += [key("a", inputs | {name: "x"}) for name in ("build", "cache-key", "device", "quick", "cases")]
    for change in (
        lambda: source.write_text("x"),
        lambda: plugin.write_text("x"),
        lambda: monkeypatch.setenv("ImageVersion", "x"),
        lambda: monkeypatch.setitem(key.__globals__, "_processor", lambda: ["x"]),
    ):
        change()
        keys.append(key("a", inputs))
    assert len(set(keys)) == len(keys)


def test_the_page_has_every_input_and_its_example_uses_no_other():
    page = (ROOT / "docs" / "action.md").read_text()
    assert set(re.findall(r"^\| `([\w-]+)` \|", page, re.M)) == ACTION["inputs"].keys()
    steps = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["jobs"]["gate"]["steps"]
    [given] = [step["with"] for step in steps if step["uses"] == "./gguf-conformance"]
    assert given.keys() <= ACTION["inputs"].keys()
