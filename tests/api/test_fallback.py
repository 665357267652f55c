"""`quantize` and `check` say the same of what fell back."""

import pytest

from gguf_conformance import check, quantize
from tests.support.drafts import Draft


@pytest.mark.parametrize(("mix", "is_tied"), [("Q4_K_M", True), ("Q4_K_M", False), ("Q2_K", False)])
def test_both_give_one_share(tmp_path, mix, is_tied):
    model = Draft.of("llama/plain")
    assert "output.weight" in model.tensors
    source = (model.without("output.weight") if is_tied else model).write(tmp_path / "source.gguf")
    said = quantize(source, tmp_path / "quant.gguf", mix).notes[1].partition(",")[0]
    [finding] = check(tmp_path / "quant.gguf", depth="header").results[0].findings
    assert (finding.rule, finding.message.partition(",")[0]) == ("label.fallback", said)
    assert 50 < float(said.partition("%")[0]) < 100
