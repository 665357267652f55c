"""Rules about how near a model's outputs are to its source's."""

from collections.abc import Iterator
from dataclasses import dataclass

from gguf_conformance.reports import Quality, Severity

from ..rules.rule import Blocked, Problem, rule

# docs/quality.md has the figures of honest quants and of broken models, between which these limits lie.
_SHARE_OF_UNIFORM = 0.5
_ALWAYS_DESTROYED_BELOW = 0.6
# In a text that repeats itself, one embedding is near to all, and an honest quant may be further.
_NEVER_DESTROYED_FROM = 0.8


@dataclass(frozen=True)
class Limits:
    max_kl_divergence: float | None = None
    min_cosine_similarity: float | None = None


@dataclass(frozen=True)
class Measurement:
    # None if the model's outputs hold NaN or infinity.
    quality: Quality | None
    # The KL divergence, or 1 less the cosine similarity, of a model that ignores the text.
    blind_distance: float
    limits: Limits


@rule("quality.destroyed", Severity.ERROR)
def the_model_is_not_destroyed(measured: Measurement) -> Iterator[Problem]:
    """On a text, the model's outputs are finite and still resemble its source's.

    A model is destroyed if its KL divergence is over half that of guessing every token alike. One that gives embeddings
    is destroyed under a cosine similarity of 0.6, or up to 0.8 where one fixed embedding would be as near.
    """
    quality, advice = measured.quality, "if the source is the right one, make the file again or use more bits"
    if quality is None:
        yield Problem(
            "outputs", "finite", "NaN or infinity", f"the model's outputs on the text are not finite; {advice}"
        )
    elif quality.kl_divergence is not None:
        most = _SHARE_OF_UNIFORM * measured.blind_distance
        # A short text gives a rough figure.
        if quality.kl_divergence - 2 * (quality.kl_standard_error or 0) > most:
            message = f"the model's predictions have little to do with its source's; {advice}"
            yield Problem("kl_divergence", f"at most {most:.3g}", quality.kl_divergence, message)
    elif quality.cosine_similarity is not None:
        least = min(max(1 - measured.blind_distance, _ALWAYS_DESTROYED_BELOW), _NEVER_DESTROYED_FROM)
        if quality.cosine_similarity < least:
            message = f"the model's embeddings have little to do with its source's; {advice}"
            yield Problem("cosine_similarity", f"at least {least:.3g}", quality.cosine_similarity, message)


@rule("quality.limit", Severity.ERROR, says="the model is further from its source than the limit; use more bits")
def the_model_is_within_the_limit(measured: Measurement) -> Iterator[Problem]:
    """The model is within `--max-kl-divergence` or `--min-cosine-similarity` of its source."""
    if (quality := measured.quality) is None:
        raise Blocked("the model's outputs are not finite")
    most, least = measured.limits.max_kl_divergence, measured.limits.min_cosine_similarity
    if quality.kl_divergence is None and least is None:
        raise Blocked("the model gives embeddings, whose limit is --min-cosine-similarity")
    if quality.cosine_similarity is None and most is None:
        raise Blocked("the model gives logits, whose limit is --max-kl-divergence")
    if most is not None and quality.kl_divergence is not None and quality.kl_divergence > most:
        yield Problem("kl_divergence", f"at most {most:g}", quality.kl_divergence)
    if least is not None and quality.cosine_similarity is not None and quality.cosine_similarity < least:
        yield Problem("cosine_similarity", f"at least {least:g}", quality.cosine_similarity)
