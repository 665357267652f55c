name: gguf-conformance
description: Test a llama.cpp build, or another GGUF program, against tiny models of every architecture

inputs:
  target:
    description: A llama.cpp checkout with a shared-library build in it, an install prefix, or a target's TOML file
    required: true
  base:
    description: >-
      `auto`, or a commit, branch or tag. The action then builds that commit of the target's checkout, caches its
      report, and fails only on what is new since. `auto` is the commit that the pull request starts from.
    default: ""
  build:
    description: With `base`, the shell command that builds a checkout. It is run in the checkout.
    default: >-
      cmake -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON &&
      cmake --build build --target llama --parallel "$(getconf _NPROCESSORS_ONLN)"
  cache-key:
    description: With `base`, anything else that its report depends on, such as the GPU's model
    default: ""
  device:
    description: The ggml device to run models on, such as CUDA0. Without it they run on the CPU.
    default: ""
  against:
    description: The base branch's JSON report, if you keep it yourself. Only what is new since then fails.
    default: ""
  baseline:
    description: A file of known defects. Beside `base` or `against`, it lists the changes that are accepted.
    default: ""
  plugin:
    description: A Python file that declares the architectures which the target adds or changes
    default: ""
  quick:
    description: "`true` for every architecture and suite on few variants"
    default: "false"
  cases:
    description: Globs over result ids, one on each line. Without them, every case runs.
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
    - id: base
      name: Find the base commit
      if: inputs.base != ''
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUTS: ${{ toJSON(inputs) }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/step.sh" find
    - id: cache
      if: inputs.base != ''
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.base.outputs.key }}
        path: ${{ steps.base.outputs.report }}
    - name: Build the base and record its report
      if: inputs.base != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUTS: ${{ toJSON(inputs) }}
        BASE: ${{ toJSON(steps.base.outputs) }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/step.sh" record
    # Saved now, since a gate that fails ends the action.
    - uses: actions/cache/save@v4
      if: inputs.base != '' && steps.cache.outputs.cache-hit != 'true'
      with:
        key: ${{ steps.base.outputs.key }}
        path: ${{ steps.base.outputs.report }}
    - name: Run the suites
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUTS: ${{ toJSON(inputs) }}
        BASE: ${{ toJSON(steps.base.outputs) }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/step.sh" run
