"""What llama.cpp's own quantizer writes is never called mislabelled."""

import pytest

from gguf_conformance import check
from gguf_conformance.architectures import Variant, keys
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.recipes import Recipe
from tests.support.drafts import Draft
from tests.support.findings import warnings

# Every recipe that needs no importance matrix.
RECIPES = (
    "F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K_S Q3_K_L Q4_K_S Q4_K_M Q5_K_M Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 Q1_0 Q2_0"
)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES.split())
@pytest.mark.parametrize("embedding", [256, 384])
def test_each_recipe(oracle, tmp_path, recipe, embedding):
    values = {keys.EMBEDDING_LENGTH: embedding, keys.HEAD_COUNT: 6, keys.FEED_FORWARD_LENGTH: 256}
    source = Draft.of(Recipe(architectures()["qwen3"], Variant("source", values, wide=True))).write(tmp_path / "source")
    path = tmp_path / f"model-{recipe}.gguf"
    assert oracle.ask("quantize", str(source), str(path), recipe, 1, timeout=60) is None
    report = check(path)
    falls_back = embedding == 384 and ("_K" in recipe or recipe in ("IQ4_XS", "TQ1_0", "TQ2_0"))
    assert (report.exit_code, list(warnings(report))) == (0, ["label.fallback"] * falls_back)
