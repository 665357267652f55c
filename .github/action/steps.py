"""The steps of action.yml. Its inputs come as JSON in the environment, so none of their text is ever code."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cache_key import cache_key
from commits import commit_of, git, starting_commit

from gguf_conformance.errors import ConformanceError
from gguf_conformance.targets.llama.build import find_build

Values = Mapping[str, str]


def find(inputs: Values, _: Values) -> int:
    """Gives the later steps their `base`."""
    checkout, is_automatic = _checkout(inputs), inputs["base"] == "auto"
    if inputs["against"]:
        raise ConformanceError("give `base` or `against`, not both: `base` makes the report to run against")
    if not (checkout / ".git").exists():
        raise ConformanceError(f"with `base`, the target must be the top of a git checkout, and {checkout} is not")
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    commit = starting_commit(checkout, event) if is_automatic else commit_of(checkout, inputs["base"])
    has_no_change = is_automatic and commit == commit_of(checkout, "HEAD")
    base = {
        "commit": commit,
        "key": cache_key(commit, inputs),
        "report": Path(os.environ["RUNNER_TEMP"], "gguf-conformance-base.json"),
        "only-records": "true" if has_no_change else "false",
    }
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in base.items()))
    print(f"The base is {commit}.")
    return 0


def record(inputs: Values, base: Values) -> int:
    checkout, report = _checkout(inputs), Path(base["report"])
    report.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=os.environ["RUNNER_TEMP"]) as scratch:
        tree = Path(scratch, "base")
        git(checkout, "worktree", "add", "--detach", str(tree), commit_of(checkout, base["commit"]))
        try:
            _build(tree, inputs["build"], "the base")
            print("Recording the base. Its failures are expected, and do not fail the job.", flush=True)
            code = _suite("run", f"--target={tree}", *_selection(inputs), f"--json={report}")
        finally:
            git(checkout, "worktree", "remove", "--force", str(tree))
    if code not in (0, 1) or not report.is_file():
        raise ConformanceError(f"the base, {base['commit']}, could not be tested (exit code {code})")
    return 0


def run(inputs: Values, base: Values) -> int:
    written = [f"--json={inputs['report']}", f"--html={inputs['report'].removesuffix('.json')}.html"]
    if base.get("only-records") == "true":
        _append("GITHUB_STEP_SUMMARY", f"Recorded {base['commit']} as a base for pull requests. Nothing was gated.\n")
        code = _suite("report", base["report"], *written)
        return 0 if code == 1 else code
    if base and not _has_build(_checkout(inputs)):
        _build(_checkout(inputs), inputs["build"], "the target")
    given = {**inputs, "against": base["report"]} if base else inputs
    options = _options(given, "target", "against", "baseline", "shard")
    return _suite("run", *options, *_selection(inputs), *written, f"--markdown={os.environ['GITHUB_STEP_SUMMARY']}")


def _checkout(inputs: Values) -> Path:
    return Path(inputs["target"]).expanduser()


def _options(inputs: Values, *names: str) -> list[str]:
    return [f"--{name}={inputs[name]}" for name in names if inputs[name]]


def _selection(inputs: Values) -> list[str]:
    """What the base's run and the target's must share."""
    quick = inputs["quick"].lower()
    if quick not in ("true", "false", ""):
        raise ConformanceError(f"the input `quick` must be true or false, not {inputs['quick']!r}")
    cases = [f"--case={line.strip()}" for line in inputs["cases"].splitlines() if line.strip()]
    return [*_options(inputs, "device", "plugin"), *cases, *(["--quick"] if quick == "true" else [])]


def _has_build(checkout: Path) -> bool:
    try:
        find_build(checkout)
    except ConformanceError:
        return False
    return True


def _build(checkout: Path, command: str, what: str) -> None:
    print(f"Building {what}.", flush=True)
    if code := subprocess.call(["bash", "-eo", "pipefail", "-c", command], cwd=checkout):
        raise ConformanceError(f"the build of {what} failed (exit code {code})")


def _suite(*arguments: str) -> int:
    # -P keeps the workspace, which holds the pull request's files, off the import path.
    return subprocess.call([sys.executable, "-P", "-m", "gguf_conformance", *arguments])


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main(step: str) -> int:
    inputs = json.loads(os.environ["INPUTS"])
    base = json.loads(os.environ["BASE"]) if inputs["base"] and step != "find" else {}
    try:
        if not inputs["target"]:
            # GitHub does not enforce `required`, and the default target is not the one that was meant.
            raise ConformanceError("the input `target` is empty")
        return {"find": find, "record": record, "run": run}[step](inputs, base)
    except (ConformanceError, OSError) as error:
        print(f"gguf-conformance: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
