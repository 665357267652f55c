"""`check --source --target` on tiny models, in real llama.cpp."""

import hashlib
import json
from collections import namedtuple
from dataclasses import replace

import jsonschema
import numpy as np
import pytest

from gguf_conformance import ConformanceError, check, quantize
from gguf_conformance.compare.source.sources import SourceGguf
from gguf_conformance.container import open_model
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.quality.judge import Measuring, Meter
from gguf_conformance.quality.rules import Limits
from gguf_conformance.quality.text import SHIPPED, open_text
from gguf_conformance.reports import text as terminal
from gguf_conformance.reports.reading import from_dict
from gguf_conformance.targets.discovery import find_target
from tests.support.checkpoints import converted, tiny
from tests.support.drafts import Draft
from tests.support.findings import subjects

pytestmark = pytest.mark.slow

TARGET = "llama-cpp-python"
TOKENS = "tokenizer.ggml.tokens"


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "text.txt").write_text(SHIPPED.read_text("utf-8")[:250])
    return path


@pytest.fixture
def measure(llama, text, tmp_path):
    """The measurement alone, of drafts against the first."""

    def measured(source, *models, target=llama, **limits):
        parent = SourceGguf(source.write(tmp_path / "source.gguf"))
        meter = Meter(Measuring(open_text(text), Limits(**limits)), parent, target, tmp_path, lambda chunks: None)
        return [meter.judge(open_model(each.write(tmp_path / "model.gguf"))) for each in models]

    return measured


def disturbed(draft, name, share):
    weights = np.frombuffer(draft.data(name), np.float32)
    noise = np.random.default_rng(0).normal(0, share * weights.std(), weights.size)
    return draft.with_data(name, np.float32(weights + noise).tobytes())


def test_a_folder_is_measured_reported_and_certified(llama, tmp_path):
    source, steps = Draft.of("llama/plain").write(tmp_path / "f32.gguf"), []
    quantize(source, tmp_path / "q8.gguf", type="Q8_0")
    options = {"max_kl_divergence": 0.5, "certificate": tmp_path / "certificate.json"}
    report = check(tmp_path, source=source, target=TARGET, progress=lambda *step: steps.append(step), **options)
    same, quant = (result.quality for result in report.results)
    assert (report.exit_code, same.kl_divergence, same.top1_agreement) == (0, 0, 1)
    assert same.perplexity == same.source_perplexity == quant.source_perplexity != quant.perplexity
    assert 0 < quant.kl_divergence < 0.01
    assert quant.text_sha256 == hashlib.sha256(SHIPPED.read_bytes()).hexdigest()

    chunks = quant.tokens // (quant.chunk_length // 2 - 1)
    # One step for each chunk of the source and of the quant, and one that passes over the source's own file.
    assert (len(steps), steps[-1], sorted(steps)) == (2 + 2 * chunks + 1, (2 + 3 * chunks,) * 2, steps)
    document = report.to_dict()
    jsonschema.validate(document, json.loads((FOLDER / "report.schema.json").read_text()))
    assert from_dict(document).results[1].quality == quant
    assert f"KL divergence {quant.kl_divergence:.4g}" in terminal.render(report)
    predicate = json.loads(options["certificate"].read_text())["predicate"]
    assert (predicate["result"], predicate["max_kl_divergence"]) == ("pass", "0.5")
    assert predicate["models"][1]["quality"] == document["results"][1]["quality"]


def test_a_checkpoint_is_converted_and_a_limit_fails_the_model(llama, text, tmp_path):
    checkpoint = tiny("llama/base", tmp_path)
    report = check(converted(checkpoint, type="q8_0"), source=checkpoint, target=TARGET, text=text, max_kl_divergence=0)
    assert (report.exit_code, subjects(report)) == (1, {"quality.limit": ["kl_divergence"]})


def test_a_limit_that_cannot_be_applied_is_no_pass(tmp_path):
    model = Draft.of("llama/plain").write(tmp_path / "model.gguf")
    free, gated = (check(model, source=model, target="reference", max_kl_divergence=each) for each in (None, 1))
    assert free.results[0].blocked == {"quality.destroyed": "the quality was not measured: the target gives no logits"}
    assert (free.exit_code, gated.exit_code, gated.results[0].quality) == (0, 2, None)


@pytest.mark.parametrize(
    ("recipe", "tensor", "figure"),
    [
        ("llama/plain", "blk.0.ffn_up.weight", "kl_divergence"),
        ("t5/plain", "enc.blk.0.ffn_up.weight", "kl_divergence"),
        ("bert/plain", "blk.0.ffn_up.weight", "cosine_similarity"),
    ],
)
def test_other_weights_are_destroyed_and_rounded_ones_are_not(measure, recipe, tensor, figure):
    source = Draft.of(recipe)
    (near, quality), (far, _) = measure(source, disturbed(source, tensor, 0.1), Draft.of(recipe, seed=1))
    assert (near.findings, near.blocked) == ([], {})
    assert 0 < getattr(quality, figure) < 1
    assert subjects(far) == {"quality.destroyed": [figure]}


def test_an_encoder_has_a_limit_of_its_own(measure):
    source = Draft.of("bert/plain")
    model = disturbed(source, "blk.0.ffn_up.weight", 0.1)
    [(held, _)] = measure(source, model, min_cosine_similarity=1)
    [(unheld, _)] = measure(source, model, max_kl_divergence=1)
    assert (subjects(held), list(unheld.blocked)) == ({"quality.limit": ["cosine_similarity"]}, ["quality.limit"])


def test_nan_is_held_against_the_file_that_gives_it(measure):
    sound = Draft.of("llama/plain")
    spoilt = sound.with_data("output_norm.weight", np.float32("nan").tobytes())
    [(of_model, quality)], [(of_source, _)] = measure(sound, spoilt), measure(spoilt, sound)
    assert (subjects(of_model), quality) == ({"quality.destroyed": ["outputs"]}, None)
    assert not of_source.findings
    assert "the source's outputs on the text hold NaN" in of_source.blocked["quality.destroyed"]


def test_what_cannot_be_measured_is_a_rule_not_run(measure):
    source = Draft.of("llama/plain")
    reordered = source.keys({TOKENS: replace(source.metadata[TOKENS], data=source.metadata[TOKENS].data[::-1])})
    models = {"vocabulary is not the source's": reordered, "a draft": Draft.of("eagle3/plain")}
    models |= {"diffusion": Draft.of("dream/plain"), "tokens, and the source has": Draft.of("bert/plain")}
    for words, (judgement, quality) in zip(models, measure(source, *models.values()), strict=True):
        assert (judgement.findings, quality) == ([], None)
        assert words in judgement.blocked["quality.destroyed"]


def test_a_full_disk_is_named(measure, monkeypatch, text):
    text.write_bytes(SHIPPED.read_bytes())
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    [(judgement, _)] = measure(*[Draft.of("llama/plain")] * 2)
    assert "give a shorter text, or set TMPDIR" in judgement.blocked["quality.destroyed"]


def test_a_text_of_a_few_words_is_an_error(measure, text):
    text.write_text("Hello there.\n")
    with pytest.raises(ConformanceError, match="too short to measure on: it takes 32 tokens"):
        measure(*[Draft.of("llama/plain")] * 2)


def test_a_command_that_gives_logits_gives_the_same_figures(measure, tmp_path):
    command = ["{python}", "-m", "tests.support.logits", "exact", "{model}", "{tokens}", "{out}"]
    (tmp_path / "target.toml").write_text(f"[commands]\nlogits = {json.dumps(command)}")
    source = Draft.of("llama/plain")
    model = disturbed(source, "blk.0.ffn_up.weight", 0.3)
    [(_, expected)] = measure(source, model)
    [(_, actual)] = measure(source, model, target=find_target(str(tmp_path / "target.toml"), tmp_path))
    for figure in ("tokens", "kl_divergence", "perplexity", "source_perplexity"):
        assert getattr(actual, figure) == pytest.approx(getattr(expected, figure), rel=1e-3)


def test_a_crash_on_the_text_is_a_failure_to_run(measure, tmp_path):
    script = 'case $2 in *source.gguf) exec "$1" -m tests.support.logits exact "$2" "$3" "$4";; esac; kill -SEGV $$'
    command = ["sh", "-c", script, "sh", "{python}", "{model}", "{tokens}", "{out}"]
    (tmp_path / "target.toml").write_text(f"[commands]\nlogits = {json.dumps(command)}")
    target = find_target(str(tmp_path / "target.toml"), tmp_path)
    [(judgement, quality)] = measure(*[Draft.of("llama/plain")] * 2, target=target)
    assert (subjects(judgement), list(judgement.blocked), quality) == (
        {"load.run": ["text"]},
        ["quality.destroyed"],
        None,
    )


def test_a_file_that_changes_after_it_was_judged_is_not_measured(llama, text, tmp_path):
    source, model = (Draft.of("llama/plain").write(tmp_path / name) for name in ("source.gguf", "model.gguf"))
    report = check(model, source=source, target=TARGET, text=text, progress=lambda *_: model.touch())
    assert (report.exit_code, report.results[0].quality) == (2, None)
    assert "changed while it was being read" in report.results[0].reason
