import io
import math

import numpy as np
import pytest

from gguf_conformance import ConformanceError, check
from gguf_conformance.quality.rules import Limits, Measurement, the_model_is_not_destroyed
from gguf_conformance.quality.scores import EmbeddingScores, LogitScores
from gguf_conformance.quality.text import open_text
from gguf_conformance.reports import Quality


def scored(kind, source, model, token=0):
    recorded, compared, kept = kind(), kind(), io.BytesIO()
    for row in source:
        recorded.record(np.float32(row), token, kept)
    kept.seek(0)
    for row in model:
        compared.compare(np.float32(row), token, kept)
    assert not kept.read()
    return recorded, compared


def test_the_divergence_is_of_the_model_from_the_source():
    source, model = scored(LogitScores, np.log([[0.9, 0.1], [0.8, 0.2]]), np.log([[0.4, 0.6], [0.8, 0.2]]) + 7)
    assert list(model.distances) == pytest.approx([0.9 * math.log(9 / 4) + 0.1 * math.log(1 / 6), 0], abs=1e-6)
    assert model.agreements == 1
    assert (source.perplexity, model.perplexity) == pytest.approx([0.72**-0.5, 0.32**-0.5])


def test_only_the_likely_tokens_of_a_large_vocabulary_are_kept():
    row, kept, scores = np.full(262_144, -30, np.float32), io.BytesIO(), LogitScores()
    row[-2:] = 0
    scores.record(row, 5, kept)
    assert kept.tell() == 262_144 // 8 + 2 * 4
    assert scores.perplexity == pytest.approx(2 * math.exp(30), rel=1e-4)
    assert scores.blind_distance == pytest.approx(math.log(262_144 / 2), rel=1e-4)


def test_the_largest_logits_do_not_overflow():
    _, model = scored(LogitScores, [[0, 0]], [[-3e38, 3e38]])
    assert math.isfinite(model.distances[0])
    assert model.perplexity == math.inf


def test_embeddings_are_compared_by_direction():
    source, model = scored(EmbeddingScores, [[1, 0], [0, 2], [0, 1]], [[5, 0], [1, 1], [0, 0]])
    assert list(model.distances) == pytest.approx([0, 1 - 0.5**0.5, 1])
    assert source.blind_distance == pytest.approx(1 - 5**0.5 / 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "clean").write_bytes("Déjà vu.\n\nAgain.\n".encode())
    (tmp_path / "saved").write_bytes("Déjà vu.\n\nAgain.\n".replace("\n", line_end).encode(encoding))
    clean, saved = open_text(tmp_path / "clean"), open_text(tmp_path / "saved")
    assert (saved.content, saved.sha256) == ("Déjà vu.\n\nAgain.", clean.sha256)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \r\n", "it is empty"),
        (b"caf\xe9 au lait", "line 1 is not UTF-8"),
        (b"GGUF\3\0\0\0", "NUL"),
    ],
)
def test_what_is_no_text_is_refused_before_any_work(tmp_path, data, words):
    (text := tmp_path / "text").write_bytes(data)
    with pytest.raises(ConformanceError, match=words):
        check("absent.gguf", source="absent", target="absent", text=text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": "text", "target": None}, "--text needs both --source and --target"),
        ({"max_kl_divergence": 0, "source": None}, "--max-kl-divergence needs both"),
        ({"max_kl_divergence": math.nan}, "give a number from 0 up"),
        ({"min_cosine_similarity": 95}, "give a number from -1 to 1"),
    ],
)
def test_options_that_could_not_take_effect_are_refused(options, words):
    with pytest.raises(ConformanceError, match=words):
        check("absent.gguf", **{"source": "absent", "target": "absent", **options})


@pytest.mark.parametrize(
    ("figures", "blind_distance", "is_destroyed"),
    [
        ({"kl_divergence": 1.16, "kl_standard_error": 0.04}, 8.43, False),
        ({"kl_divergence": 4.5, "kl_standard_error": 0.1}, 8.43, True),
        ({"kl_divergence": 4.5, "kl_standard_error": 1.0}, 8.43, False),
        ({"cosine_similarity": 0.42}, 0.66, True),
        ({"cosine_similarity": 0.77}, 0.66, False),
        ({"cosine_similarity": 0.77}, 0.21, True),
        ({"cosine_similarity": 0.94}, 0.01, False),
    ],
)
def test_what_is_destroyed_depends_on_the_source(figures, blind_distance, is_destroyed):
    quality = Quality(tokens=765, chunk_length=512, text_sha256="0" * 64, **figures)
    assert bool(the_model_is_not_destroyed(Measurement(quality, blind_distance, Limits()))) == is_destroyed
