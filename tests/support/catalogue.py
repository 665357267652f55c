"""Parameters that cover every architecture: a sample in `make test`, the rest in `make test-oracles`."""

import pytest

from gguf_conformance.architectures.registry import architectures

SAMPLE = ("llama", "qwen35", "gemma4-assistant", "bert")

every_architecture = pytest.mark.parametrize("name", architectures())
sampled_architectures = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in SAMPLE else pytest.mark.slow) for name in architectures()]
)

# For tests that start workers, which takes longer than one architecture's cases do.
_REST = [name for name in architectures() if name not in SAMPLE]
sample_then_groups = pytest.mark.parametrize(
    "names",
    [
        pytest.param(SAMPLE, id="sample"),
        *(pytest.param(_REST[at::8], id=f"group-{at}", marks=pytest.mark.slow) for at in range(8)),
    ],
)
