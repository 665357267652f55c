"""The fault corpus and llama.cpp's own saves, repaired, against the healthy models in real llama.cpp."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest

from gguf_conformance import check, repair
from gguf_conformance.architectures.registry import view_of
from gguf_conformance.container import open_model
from gguf_conformance.generators.faults import FAULTS
from gguf_conformance.generators.models import main_model_of, write_model
from gguf_conformance.generators.recipes import find_recipe
from gguf_conformance.suites.observe import TOKEN_IDS, steps_for
from gguf_conformance.suites.probes import probes_for
from gguf_conformance.targets.driver import LoadOptions
from gguf_conformance.targets.worker import Failure
from tests.support.drafts import Draft

pytestmark = pytest.mark.slow


def names(listed):
    return tuple(listed.split())


MENDED = names("""
    appended-download big-endian alignment-24 tensor-twice five-dimensions gap padding-skipped shards-in-capitals
    shards-swapped shards-joined-with-cat stale-shard-count spec-bool-of-2 spec-five-dimensions rotary-buffers
    half-precision-norm half-precision-convolution half-precision-mtp-norm mtp-not-counted mtp-not-declared
    mtp-array-too-short key-type item-type array-after-pruning width-contradicted kv-heads-missing wrong-file-type
    bpe-labelled-spm bpe-labelled-wordpiece spm-labelled-bpe wordpiece-labelled-spm gemma4-labelled-spm
    spm-labelled-unigram cased-vocabulary-lowercased eos-after-every-prompt word-typed-as-control letter-typed-as-byte
    normal-turn-marker turn-does-not-stop adapter-of-no-type projector-signed-key projector-f16-norm
    projector-f16-positions
""")
ONLY_FROM_A_SOURCE = names("""
    retired-type-31 retired-type-37 type-of-a-fork partial-block no-architecture tensor-missing tensor-shape
    embedding-rows expert-gate-missing integer-matrix key-missing head-count-missing no-blocks unknown-rope-scaling
    epsilon-nan rope-base-0 rope-factor-negative rope-length-0 unknown-gating key-length-past-queries no-sliding-block
    mtp-block-without-kv-heads one-bias-lost block-count-contradicted nan infinite-norm infinite-scale rope-factor-0
    zero-matrix zero-output-projection hole error-page-in-weights absurd-weight large-scale zero-output-norm
    zero-block-norm zero-run zero-rows dead-expert bpe-with-escaping-pre-tokenizer unigram-labelled-wordpiece
    wordpiece-marks-kept bos-added-and-absent eos-added-and-absent bos-falls-to-text eos-falls-to-text eos-is-a-word
    unknown-pooling rank-without-head rank-by-pooler-alone cls-pooling-without-bos causal-cls-pooling
    unknown-pre-tokenizer no-pre-tokenizer no-merges empty-merges duplicate-token too-few-token-types
    special-id-out-of-range byte-missing-from-bpe byte-token-missing named-phi-3 template-syntax template-memory
    bos-twice bos-after-a-space marker-not-in-vocabulary marker-saved-as-placeholder prompt-ends-in-stop
    template-name-only instruct-without-template template-do-statement template-filter-in-branch
    template-fails-on-tool-call ladder-rope-base ladder-tokens ladder-template
""")
# It is made with a tensor that its base lacks, so the base is not its source.
NOT_FROM_THEIR_BASE = ("padding-skipped",)
# With tokens or scores that are not the base's, and no fault.
OTHER_VOCABULARY = ("cased-vocabulary-lowercased", "turn-does-not-stop", "spm-labelled-unigram")
# The NMSE that one tensor's rounding to F16 may leave.
ROUNDING = 1e-6

IN_FILES = [each for each in FAULTS if each.name not in ("altered-blob", "ollama-store")]
draft_of = cache(Draft.of)


@pytest.fixture(scope="module")
def worker(llama):
    with closing(llama.worker()) as started:
        yield started


def outputs(worker, path, recipe_id, main_model=None, vocabulary_only=False):
    """Token ids, logits or embeddings, and MTP logits, by name."""
    loaded = worker.ask("load", str(path), LoadOptions(mtp=True, vocabulary_only=vocabulary_only), timeout=60)
    assert not isinstance(loaded, Failure), loaded
    view = view_of(open_model(path))
    calls = steps_for(view, probes_for(view.vocab, recipe_id), True, main_model, None).calls
    wanted = {TOKEN_IDS: calls[TOKEN_IDS]} if vocabulary_only else calls
    found = {name: worker.ask(*call, timeout=60) for name, call in wanted.items()}
    assert not any(isinstance(each, Failure) for each in found.values()), found
    return found


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    return cache(lambda base: draft_of(base).write(folder / f"{base.replace('/', '-')}.gguf"))


@pytest.fixture(scope="module")
def expected(worker, healthy):
    return cache(lambda base: outputs(worker, healthy(base), base))


def files_of(path):
    return {each.name: each.read_bytes() for each in sorted(path.iterdir())} if path.is_dir() else path.read_bytes()


def assert_refused(report, out):
    """In a folder, the sound models beside the faulty one are written."""
    assert report.exit_code == 1
    assert not any(result.written for result in report.results if result.failing(strict=True))
    written = {name for result in report.results for name in result.written or ()}
    assert set(map(str, out.iterdir() if written else out.parent.glob(out.name))) == written


def assert_healthy(fault, out, worker, expected, *, is_exact):
    if fault.loads is None:
        return
    first = min(out.iterdir()) if out.is_dir() else out
    for name, found in outputs(worker, first, fault.base, vocabulary_only=fault.kind == "vocab").items():
        wanted = expected(fault.base)[name]
        if name == TOKEN_IDS:
            assert found == wanted or (fault.name in OTHER_VOCABULARY and not is_exact)
        elif is_exact or not fault.name.startswith("half-precision"):
            assert found == wanted
        else:
            ours, theirs = (np.frombuffer(b"".join(each), np.float32) for each in (found, wanted))
            assert np.sum((ours - theirs) ** 2) < ROUNDING * np.sum(theirs**2)


@pytest.mark.parametrize("fault", IN_FILES, ids=lambda fault: fault.name)
def test_the_corpus_is_mended_or_refused(fault, worker, expected, tmp_path):
    path, scope = fault.write(draft_of(fault.base), tmp_path), {"profile": fault.profile, "kind": fault.kind}
    out = tmp_path / f"out-{path.name}"
    report = repair(path, out, strict=True, **scope)
    if fault.expect == "valid":
        assert (report.exit_code, files_of(out)) == (0, files_of(path))
    elif fault.name not in MENDED:
        assert_refused(report, out)
    else:
        assert report.exit_code == check(out, strict=True, **scope).exit_code == 0
        assert report.results[0].changes[0].rule == fault.rule
        assert_healthy(fault, out, worker, expected, is_exact=False)
        again = tmp_path / f"again-{path.name}"
        assert not repair(out, again, **scope).results[0].changes
        assert files_of(again) == files_of(out)
        promised = [each.repairable for each in check(path, **scope).results[0].findings if each.rule == fault.rule]
        assert promised == [True] * len(promised) != []


@pytest.mark.parametrize("fault", [each for each in IN_FILES if each.expect != "valid"], ids=lambda fault: fault.name)
def test_the_corpus_with_the_healthy_model_as_its_source(fault, worker, healthy, expected, tmp_path):
    path = fault.write(draft_of(fault.base), tmp_path)
    out, scope = tmp_path / f"out-{path.name}", {"profile": fault.profile, "kind": fault.kind, "strict": True}
    report = repair(path, out, source=healthy(fault.base), **scope)
    if fault.name in NOT_FROM_THEIR_BASE or fault.name not in (*MENDED, *ONLY_FROM_A_SOURCE):
        assert_refused(report, out)
    else:
        assert report.exit_code == check(out, source=healthy(fault.base), **scope).exit_code == 0
        assert_healthy(fault, out, worker, expected, is_exact=True)


@pytest.mark.parametrize("recipe_id", ["qwen35/mtp", "gemma4-assistant/zero-main"])
def test_what_llama_cpp_saved_comes_back_whole(recipe_id, worker, healthy, tmp_path):
    original, saved, out = healthy(recipe_id), tmp_path / "saved.gguf", tmp_path / "out.gguf"
    main_model = None
    if main_recipe := main_model_of(find_recipe(recipe_id), view_of(open_model(original))):
        write_model(main_recipe, main_model := tmp_path / "main.gguf")
    wanted = outputs(worker, original, recipe_id, main_model)
    assert set(wanted) - {TOKEN_IDS}
    worker.ask("save", str(saved), timeout=60)
    assert isinstance(worker.ask("load", str(saved), LoadOptions(mtp=True), timeout=60), Failure)

    assert repair(saved, out, source=original, strict=True).exit_code == 0
    assert outputs(worker, out, recipe_id, main_model) == wanted
    assert not repair(out, tmp_path / "again.gguf", source=original).results[0].changes
    assert files_of(tmp_path / "again.gguf") == files_of(out)
