"""Name a byte-level BPE pre-tokenizer by the patterns with which it splits text, whatever its vocabulary."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"


def _words(digits: str, letters: str = r"\p{L}", excluded: str = r"\p{L}") -> str:
    return rf"{_CONTRACTIONS}|{_LEAD}{letters}+|{digits}| ?[^\s{excluded}\p{{N}}]+[\r\n]*|{_SPACES}"


def _cased_words(digits: str, ending: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


class PreTokenizer(NamedTuple):
    # Each splits the pieces that the one before left.
    patterns: tuple[str, ...]
    # A piece that is in the vocabulary is a token, whatever the merges would make of it.
    ignores_merges: bool = False


_DEEPSEEK_V3 = (
    _THREE_DIGITS,
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"""
    + _SPACES,
)
_DEEPSEEK_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"

# Names that split alike. The first is the one that we write.
_GROUPS = {
    "gpt-2 phi-2 mpt olmo jais trillion granite-docling jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum "
    "modern-bert jina-v1-en jina-v2-code roberta-bpe exaone4": PreTokenizer((_GPT2,)),
    "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2": PreTokenizer((_DIGIT, _GPT2)),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2 glm4 glm5": PreTokenizer(
        (_words(_THREE_DIGITS),), ignores_merges=True
    ),
    "dbrx smaug-bpe chatglm-bpe": PreTokenizer((_words(_THREE_DIGITS),)),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge megrez stablelm2 hunyuan solar-open grok-2": PreTokenizer(
        (_words(_DIGIT),)
    ),
    "qwen35": PreTokenizer((_words(_DIGIT, r"[\p{L}\p{M}]", r"\p{L}\p{M}"),)),
    "tekken pixtral nemotron-3.5-embed": PreTokenizer((_cased_words(_DIGIT),), ignores_merges=True),
    "gpt-4o llama4 kanana2 talkie minimax-m2": PreTokenizer((_cased_words(_THREE_DIGITS, f"{_CONTRACTIONS}?"),)),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": PreTokenizer(_DEEPSEEK_V3),
    "deepseek-coder": PreTokenizer((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, _DIGIT)),
    "default": PreTokenizer((r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]")),
}
KNOWN = {name: splitter for names, splitter in _GROUPS.items() for name in names.split()}


def identify(pre_tokenizer: Any, ignores_merges: bool, architecture: str) -> str | None:
    patterns = tuple(_patterns(pre_tokenizer))
    # DeepSeek V2 spells out every cased letter, so it is known by the patterns around that one.
    if len(patterns) == 6 and patterns[0] == r"[\r\n]" and patterns[3:5] == (r"\s+$", _DEEPSEEK_CJK):
        return "deepseek-llm" if patterns[1].startswith(r"\s?[A-Za-z") else None
    alike = [name for name, splitter in KNOWN.items() if splitter.patterns == patterns]
    exact = [name for name in alike if KNOWN[name].ignores_merges == ignores_merges]
    return "glm4" if architecture == "glm4moe" and "glm4" in exact else next(iter(exact or alike), None)


def steps(component: Any) -> Iterator[dict[str, Any]]:
    """The parts of a normalizer, pre-tokenizer or post-processor, with sequences flattened."""
    if component and component["type"] == "Sequence":
        for part in component.get("pretokenizers") or component.get("normalizers") or component.get("processors") or ():
            yield from steps(part)
    elif component:
        yield component


def _patterns(pre_tokenizer: Any) -> Iterator[str]:
    for step in steps(pre_tokenizer):
        match step:
            case {"type": "ByteLevel"} if not step.get("add_prefix_space"):
                yield from [_GPT2] if step.get("use_regex", True) else []
            case {"type": "Digits"}:
                yield _DIGIT if step.get("individual_digits") else r"\p{N}+"
            case {"type": "Split", "pattern": {"Regex": str(pattern)}} if _keeps_matches(step):
                yield pattern.replace("\r", r"\r").replace("\n", r"\n")
            case _:
                yield f"unknown {step['type']}"


def _keeps_matches(split: dict[str, Any]) -> bool:
    return (split["behavior"], bool(split.get("invert"))) in (("Isolated", False), ("Removed", True))
