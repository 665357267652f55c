name: gguf-conformance
description: Test a llama.cpp build, or another GGUF program, against tiny models of every architecture

inputs:
  target:
    description: A llama.cpp checkout with a shared-library build in it, an install prefix, or a target's TOML file
    required: true
  device:
    description: The ggml device to run models on, such as CUDA0. Without it they run on the CPU.
    default: ""
  against:
    description: The base branch's JSON report. Only what is new since then fails.
    default: ""
  baseline:
    description: A file of known defects, to use instead of a report
    default: ""
  plugin:
    description: A Python file that declares the architectures which the target adds or changes
    default: ""
  shard:
    description: K/N, to run one part of a matrix
    default: ""
  report:
    description: Where to write the JSON report. An HTML page is written beside it.
    default: gguf-conformance.json

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        TARGET: ${{ inputs.target }}
        DEVICE: ${{ inputs.device }}
        AGAINST: ${{ inputs.against }}
        BASELINE: ${{ inputs.baseline }}
        PLUGIN: ${{ inputs.plugin }}
        SHARD: ${{ inputs.shard }}
        REPORT: ${{ inputs.report }}
      run: |
        venv="$RUNNER_TEMP/gguf-conformance"
        if [ ! -x "$venv/bin/gguf-conformance" ]; then
          "$PYTHON" -m venv "$venv"
          "$venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        fi
        "$venv/bin/gguf-conformance" run --target "$TARGET" ${DEVICE:+--device "$DEVICE"} ${PLUGIN:+--plugin "$PLUGIN"} \
          ${AGAINST:+--against "$AGAINST"} ${BASELINE:+--baseline "$BASELINE"} ${SHARD:+--shard "$SHARD"} \
          --json "$REPORT" --html "${REPORT%.json}.html" --markdown "$GITHUB_STEP_SUMMARY"
