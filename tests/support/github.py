"""Enough of a GitHub runner to execute action.yml's own steps. setup-python and the cache are stand-ins."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from docs.generate import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())

# As setup-python's, this interpreter starts only with its lib folder on the path. Its "venv" is the tests' own Python.
_PYTHON = """#!/bin/sh
case ":$LD_LIBRARY_PATH:" in *:{lib}:*) ;; *) echo "libpython3.11.so.1.0: cannot open" >&2; exit 127;; esac
[ "$1 $2" = "-m venv" ] || exec {python} "$@"
mkdir -p "$3/bin" && cp "$0" "$3/bin/python"
for name in pip gguf-conformance; do echo '#!/bin/sh' > "$3/bin/$name"; chmod +x "$3/bin/$name"; done
"""


@dataclass
class Job:
    code: int = 0
    log: str = ""
    summary: str = ""
    # The outputs of each step that has an id.
    steps: dict = field(default_factory=dict)


class Runner:
    def __init__(self, folder):
        self.folder, self.cache = folder, {}
        self.python, self.lib = folder / "python" / "bin" / "python", folder / "python" / "lib"
        self.python.parent.mkdir(parents=True)
        self.python.write_text(_PYTHON.format(lib=shlex.quote(str(self.lib)), python=shlex.quote(sys.executable)))
        self.python.chmod(0o755)

    def run(self, workspace, given, event, **environment):
        assert given.keys() <= ACTION["inputs"].keys()
        inputs = {name: each.get("default", "") for name, each in ACTION["inputs"].items()} | given
        job, temp = Job(), Path(tempfile.mkdtemp(dir=self.folder))
        job.steps = {step["id"]: {"outputs": {}} for step in ACTION["runs"]["steps"] if "id" in step}
        context = {"inputs": inputs, "steps": job.steps}
        files = {name: temp / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        files["GITHUB_EVENT_PATH"].write_text(json.dumps(event))
        files["GITHUB_STEP_SUMMARY"].touch()
        environment = os.environ | files | {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": ROOT} | environment
        for step in ACTION["runs"]["steps"]:
            if "if" in step and not _holds(step["if"], context):
                continue
            if "uses" in step:
                outputs = self._use(step["uses"], _filled(step["with"], context))
            else:
                outputs = _shell(step["run"], workspace, environment | _filled(step["env"], context), job)
            job.steps[step.get("id")] = {"outputs": outputs}
            if job.code:
                break
        job.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        return job

    def _use(self, action, given):
        match action.partition("@")[0]:
            case "actions/setup-python":
                return {"python-path": str(self.python)}
            case "actions/cache/save":
                self.cache[given["key"]] = Path(given["path"]).read_bytes()
            case "actions/cache/restore" if given["key"] in self.cache:
                Path(given["path"]).write_bytes(self.cache[given["key"]])
                return {"cache-hit": "true"}
        return {}


def _shell(script, workspace, environment, job):
    environment["GITHUB_OUTPUT"].write_text("")
    words = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    finished = subprocess.run(words, cwd=workspace, env=environment, capture_output=True, text=True)
    job.code, job.log = finished.returncode, job.log + finished.stdout + finished.stderr
    assert "Traceback" not in job.log, job.log
    return dict(line.split("=", 1) for line in environment["GITHUB_OUTPUT"].read_text().splitlines())


def _value(expression, context):
    if inner := re.fullmatch(r"toJSON\((.*)\)", expression):
        return json.dumps(_value(inner[1], context), indent=2)
    for name in expression.split("."):
        context = context.get(name, "")
    return context


def _holds(condition, context):
    terms = [re.fullmatch(r"(\S+) != '(\w*)'", term) for term in condition.split(" && ")]
    return all(_value(term[1], context) != term[2] for term in terms)


def _filled(values, context):
    def fill(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: _value(match[1], context), str(text))

    return {name: fill(value) for name, value in values.items()}
