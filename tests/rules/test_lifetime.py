"""A model is freed with its last reference, so that a folder of large vocabularies is never in memory at once."""

import gc
import weakref

import pytest

from gguf_conformance.architectures import ModelView
from gguf_conformance.compare import compare
from gguf_conformance.container import open_model
from gguf_conformance.rules.judge import judge
from tests.support.drafts import Draft, text, u32

CHANGES = {
    "clean": {},
    "faulty-sizing-key": {"llama.embedding_length": text("48")},
    "faulty-other-key": {"llama.rope.freq_base": text("high")},
    "faulty-vocabulary": {"tokenizer.ggml.tokens": u32(1)},
    "key-contradicts-tensors": {"llama.feed_forward_length": u32(160)},
}


@pytest.fixture
def views(monkeypatch):
    """Weak references to the views that are made, with the cyclic collector off."""
    made, initialize = [], ModelView.__init__

    def recording(view, *arguments):
        made.append(weakref.ref(view))
        initialize(view, *arguments)

    monkeypatch.setattr(ModelView, "__init__", recording)
    gc.disable()
    yield made
    gc.enable()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "examine",
    [lambda original, changed: judge(changed), compare, lambda original, changed: compare(changed, original)],
    ids=["judge", "compare", "compare-reversed"],
)
def test_models_and_views_are_freed_without_the_collector(tmp_path, views, examine, change):
    draft = Draft.of("llama/bpe")
    paths = draft.write(tmp_path / "original.gguf"), draft.keys(CHANGES[change]).write(tmp_path / "changed.gguf")
    models = list(map(open_model, paths))
    references = list(map(weakref.ref, models))
    views.clear()

    outcome = examine(*models)
    del models

    named = {item.subject for finding in outcome.findings for item in finding.items}
    assert named >= CHANGES[change].keys()
    assert views
    assert [reference() for reference in (*references, *views) if reference() is not None] == []
