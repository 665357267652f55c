"""The quality of a real quant, against llama-perplexity's figures on the same tokens."""

import math
import re
import subprocess
from dataclasses import replace

import pytest

from gguf_conformance.compare.source.sources import SourceGguf
from gguf_conformance.container import open_model
from gguf_conformance.quality.judge import Measuring, Meter
from gguf_conformance.quality.rules import Limits
from gguf_conformance.quality.text import SHIPPED, open_text
from gguf_conformance.targets.discovery import find_target
from tests.support.drafts import Draft, u32

pytestmark = pytest.mark.slow

CHUNK_LENGTH = 64


def test_the_figures_are_those_of_llama_perplexity(smollm2, llama_tools, tmp_path):
    def run(program, *arguments):
        words = [llama_tools / program, *arguments]
        return subprocess.run(words, capture_output=True, check=True, timeout=600).stdout.decode(errors="replace")

    # A short context makes a short text several chunks, and with BOS each must have its first token replaced.
    draft = Draft.read(smollm2)
    adds_bos = replace(draft.metadata["tokenizer.ggml.add_bos_token"], data=True)
    draft = draft.keys({"llama.context_length": u32(CHUNK_LENGTH), "tokenizer.ggml.add_bos_token": adds_bos})
    source, quant, text = draft.write(tmp_path / "source.gguf"), tmp_path / "quant.gguf", tmp_path / "text.txt"
    run("llama-quantize", "--allow-requantize", source, quant, "Q4_K_M", "1")
    text.write_text(SHIPPED.read_text("utf-8")[:700])

    options = ["-t", "1", "-f", text, "-c", str(CHUNK_LENGTH), "--kl-divergence-base", tmp_path / "base"]
    run("llama-perplexity", "-m", source, *options)
    printed = run("llama-perplexity", "-m", quant, "--kl-divergence", *options)
    # A row for each chunk has the means so far, each with its error.
    *_, last = re.findall(r"^ +\d+ +[\d.]+ ± .*", printed, re.M)
    chunks, perplexity, _, log_ratio, _, divergence, error, _, _, top1, _ = map(float, re.findall(r"-?[\d.]+", last))

    # In the same build, since this one has BLAS, which does not round the activations as ggml's own kernels do.
    target = find_target(str(llama_tools.parent), tmp_path)
    meter = Meter(Measuring(open_text(text), Limits()), SourceGguf(source), target, tmp_path, lambda chunks: None)
    judgement, quality = meter.judge(open_model(quant))
    assert (chunks, quality.tokens, judgement.findings) == (2, 2 * (CHUNK_LENGTH // 2 - 1), [])
    assert (quality.kl_divergence, quality.kl_standard_error) == pytest.approx((divergence, error), rel=0.02)
    assert quality.perplexity == pytest.approx(perplexity, rel=0.005)
    assert quality.source_perplexity == pytest.approx(perplexity / math.exp(log_ratio), rel=0.005)
    assert quality.top1_agreement == pytest.approx(top1 / 100, abs=1.5 / quality.tokens)
