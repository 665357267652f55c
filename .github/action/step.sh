#!/usr/bin/env bash
# Installs the suite on first use, and runs one step of action.yml.
set -euo pipefail

# setup-python leaves the job's environment alone, and its interpreter needs its own lib folder.
export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

venv="$RUNNER_TEMP/gguf-conformance"
if [ ! -x "$venv/bin/gguf-conformance" ]; then
  "$PYTHON" -m venv "$venv"
  "$venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
fi
exec "$venv/bin/python" "$GITHUB_ACTION_PATH/.github/action/steps.py" "$1"
