"""Parameters that cover every architecture: a sample in `make test`, the rest in `make test-oracles`."""

import pytest

from gguf_conformance.architectures.registry import architectures

SAMPLE = ("llama", "qwen35", "gemma4-assistant", "bert", "glm-dsa")

every_architecture = pytest.mark.parametrize("name", architectures())
sampled_architectures = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in SAMPLE else pytest.mark.slow) for name in architectures()]
)
