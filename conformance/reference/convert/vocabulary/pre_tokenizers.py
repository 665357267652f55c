"""How each BPE pre-tokenizer splits text, and the name for a tokenizer.json's, whatever its vocabulary.

Where llama.cpp approximates a model's own pattern, the pattern here is the model's.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_BLANKS = r"\s+(?!\S)|\s+"
_SPACES = rf"\s*[\r\n]+|{_BLANKS}"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
_DIGITS_FROM_THE_RIGHT = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"


def _words(digits: str, letters: str = r"\p{L}", signs: str = rf"{_SIGNS}[\r\n]*", spaces: str = _SPACES) -> str:
    return rf"{_CONTRACTIONS}|{_LEAD}{letters}+|{digits}|{signs}|{spaces}"


def _by_case(ending: str, upper: str = _UPPER, lower: str = _LOWER) -> str:
    return f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"


def _cased_words(digits: str, ending: str = "") -> str:
    return rf"{_by_case(ending)}|{digits}|{_SIGNS}[\r\n/]*|{_SPACES}"


class PreTokenizer(NamedTuple):
    # Each splits the pieces that the one before left.
    patterns: tuple[str, ...]
    # A piece that is in the vocabulary is a token, whatever the merges would make of it.
    ignores_merges: bool = False
    # What merges start from: GPT-2's stand-ins for bytes, characters with U+2581 for a space, or plain characters.
    alphabet: Literal["bytes", "escaped", "plain"] = "bytes"
    # Patterns, and what takes their place before the text is split.
    replaces: tuple[tuple[str, str], ...] = ()
    lowercases: bool = False
    drops_spaces: bool = False


_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
_DEEPSEEK_WORDS = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+"""
)
_DEEPSEEK_V3 = (_THREE_DIGITS, _HAN_AND_KANA, rf"{_DEEPSEEK_WORDS}[\r\n]*|{_SPACES}")
_DEEPSEEK_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_OPTIONAL_CONTRACTION = f"{_CONTRACTIONS}?"
_GPT4O = _cased_words(_THREE_DIGITS, _OPTIONAL_CONTRACTION)

# Names that split alike, and that the converter recognizes. The first is the one that it writes.
_RECOGNIZED = {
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
    "qwen35": PreTokenizer((_words(_DIGIT, r"[\p{L}\p{M}]", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),)),
    "tekken pixtral": PreTokenizer((_cased_words(_DIGIT),), ignores_merges=True),
    "gpt-4o llama4 kanana2 talkie minimax-m2": PreTokenizer((_GPT4O,)),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": PreTokenizer(_DEEPSEEK_V3),
    "deepseek-coder": PreTokenizer((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, _DIGIT)),
    "default": PreTokenizer((r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]")),
}

_BLOOM = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"
_LINES = r"[^\n]+|\n+"
_HALVING_SPACES = "|".join(rf"\s{{{1 << power}}}(?!\S)" for power in range(9, 1, -1))
_KIMI_WORDS = _by_case(_OPTIONAL_CONTRACTION, *(rf"(?:(?!\p{{Han}}){case})" for case in (_UPPER, _LOWER)))
_YOUTU_SCRIPTS = (
    "[\uac00-\ud7a3\u3131-\u318e]+|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f"
    f"\ufe30-\ufe4f]+|[\u3105-\u312f]+|{_HAN_AND_KANA}"
)
_AFMOE_SCRIPTS = (
    "[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0eff\u1780-\u17ff"
    "\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)

# The rest of llama.cpp's. Some of their tokenizer.json files spell the same split in other ways.
_OTHERS = {
    "bailingmoe bailingmoe2 llada-moe": PreTokenizer((_words(_DIGIT),)),
    "inkling2 granite-embed-multi-97m": PreTokenizer((_GPT4O,), ignores_merges=True),
    "nemotron-3.5-embed": PreTokenizer(
        (_cased_words(_DIGIT),), ignores_merges=True, replaces=(("(?<=[\\[<])\u200c", ""),)
    ),
    "tekken-num3": PreTokenizer((_cased_words(_DIGITS_FROM_THE_RIGHT),), ignores_merges=True),
    "tiny_aya cohere2moe": PreTokenizer((r"\d{1,3}(?=(?:\d{3})*\b)", _GPT4O)),
    "youtu": PreTokenizer((_YOUTU_SCRIPTS, _cased_words(_DIGIT, _OPTIONAL_CONTRACTION)), ignores_merges=True),
    "flint": PreTokenizer(
        (_THREE_DIGITS, _HAN_AND_KANA, rf"{_by_case(_OPTIONAL_CONTRACTION)}| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}")
    ),
    "kimi-k2": PreTokenizer((rf"\p{{Han}}+|{_KIMI_WORDS}|{_THREE_DIGITS}|{_SIGNS}[\r\n]*|{_SPACES}",)),
    "jais-2": PreTokenizer((_words(_THREE_DIGITS, spaces=rf"\s*[\r\n]+|{_HALVING_SPACES}|\s{{1,2}}(?!\S)|\s"),)),
    "k2-horizon": PreTokenizer((_words(_THREE_DIGITS, "[\\p{L}\\p{M}\u200c\u200d]"),)),
    "minicpm5": PreTokenizer((_THREE_DIGITS, _words(r"\p{N}+")), ignores_merges=True),
    "seed-coder": PreTokenizer((_words(_DIGIT, signs=_SIGNS),)),
    "ufakzeka": PreTokenizer((_words(_DIGIT).removeprefix(f"{_CONTRACTIONS}|"),)),
    "laguna": PreTokenizer((_LINES, _words(_DIGIT))),
    "exaone-moe": PreTokenizer((_words(_DIGIT, r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)", rf"{_SIGNS}[\r\n/]?"),)),
    "spark2_5": PreTokenizer((_THREE_DIGITS, _HAN_AND_KANA, rf"{_DEEPSEEK_WORDS}|[\r\n]|{_BLANKS}", _DIGIT)),
    "afmoe": PreTokenizer((_DIGITS_FROM_THE_RIGHT, _AFMOE_SCRIPTS, _DEEPSEEK_V3[-1])),
    "deepseek-llm": PreTokenizer(
        (
            r"[\r\n]",
            # The model's own lists the cased letters of living scripts one by one.
            r"\s?[\p{Lu}\p{Ll}\p{Lt}]+",
            "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
            r"\s+$",
            _DEEPSEEK_CJK,
            r"\p{N}+",
        )
    ),
    "falcon": PreTokenizer((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")),
    "bloom poro-chat gpt3-finnish": PreTokenizer((_BLOOM,)),
    "viking": PreTokenizer((_BLOOM, _DIGIT)),
    "chameleon": PreTokenizer(
        ("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]| {4}| {2}", _DIGIT, r"[\p{P}!-/:-@\[-`{-~]", _GPT2)
    ),
    "superbpe": PreTokenizer((r"\p{N}+", r"(?=(?:\d{3})+(?!\d))")),
    "zonos3": PreTokenizer((r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",)),
    "gemma4 granite-embed-multi-311m sarvam-moe domyn-small": PreTokenizer((_LINES,), alphabet="escaped"),
    "mmbert": PreTokenizer(
        (_LINES, "\u2581[^\u2581]*"), alphabet="escaped", replaces=(("(?m)^(?=[^ \u2581\\n])", " "),)
    ),
    "soprano": PreTokenizer(
        (_DIGIT, r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+"), alphabet="plain", replaces=((r"\s+", " "),), lowercases=True
    ),
    "whitespace": PreTokenizer((), alphabet="plain", drops_spaces=True),
}


def _by_name(groups: dict[str, PreTokenizer]) -> dict[str, PreTokenizer]:
    return {name: splitter for names, splitter in groups.items() for name in names.split()}


KNOWN = _by_name(_RECOGNIZED | _OTHERS)
_PUNCTUATION = "runs of punctuation"
# Names of the second table that the converter recognizes too, each with the patterns of the model's tokenizer.json.
_AS_PUBLISHED = {
    "falcon": (_PUNCTUATION, _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"),
    "bloom": (" ?[^(\\s|[.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c])]+",),
    "seed-coder": (_words(r"\p{N}{1}", signs=r" ?[^\s\p{L}\p{N}\r\n]+"),),
    "tiny_aya": KNOWN["tiny_aya"].patterns,
}


def first_alike(name: str) -> str:
    """The first name in the table that cuts text into the same pieces. It stands for them all in findings."""
    splitter = KNOWN[name]._replace(ignores_merges=False)
    return next(other for other, each in KNOWN.items() if each._replace(ignores_merges=False) == splitter)


def identify(pre_tokenizer: Any, ignores_merges: bool, architecture: str) -> str | None:
    patterns = tuple(_patterns(pre_tokenizer))
    # DeepSeek V2 spells out every cased letter, so it is known by the patterns around that one.
    if len(patterns) == 6 and patterns[0] == r"[\r\n]" and patterns[3:5] == (r"\s+$", _DEEPSEEK_CJK):
        return "deepseek-llm" if patterns[1].startswith(r"\s?[A-Za-z") else None
    if published := [name for name, spelled in _AS_PUBLISHED.items() if patterns in (spelled, KNOWN[name].patterns)]:
        return published[0]
    alike = [name for name, splitter in _by_name(_RECOGNIZED).items() if splitter.patterns == patterns]
    exact = [name for name in alike if KNOWN[name].ignores_merges == ignores_merges]
    return (
        "glm4"
        if architecture in ("glm4", "glm4moe", "chatglm") and "glm4" in exact
        else next(iter(exact or alike), None)
    )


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
            case {"type": "Punctuation", "behavior": "Contiguous"}:
                yield _PUNCTUATION
            case {"type": "Split", "pattern": {"Regex": str(pattern)}} if _keeps_matches(step):
                yield pattern.replace("\r", r"\r").replace("\n", r"\n")
            case _:
                yield f"unknown {step['type']}"


def _keeps_matches(split: dict[str, Any]) -> bool:
    return (split["behavior"], bool(split.get("invert"))) in (("Isolated", False), ("Removed", True))
