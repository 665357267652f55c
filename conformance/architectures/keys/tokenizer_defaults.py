"""What llama.cpp assumes of a tokenizer whose file does not say."""

NO_TOKEN = -1

VOCABULARY_FREE = ("none", "no_vocab")
BYTE_LEVEL_BPE = ("gpt2", "hybriddna", "whitespace")
BPE = (*BYTE_LEVEL_BPE, "gemma4")
MODELS = ("llama", "bert", "t5", "rwkv", "plamo2", "plamo3", "test", *BPE, *VOCABULARY_FREE)

_PLAMO_IDS = {"unknown": 0, "bos": 1, "eos": 2, "padding": 3}
SPECIAL_IDS: dict[str, dict[str, int]] = {
    "llama": {"unknown": 0, "bos": 1, "eos": 2},
    "bert": {"padding": 0, "unknown": 100, "bos": 101, "seperator": 102, "mask": 103},
    "t5": {"padding": 0, "eos": 1, "unknown": 2},
    "plamo2": _PLAMO_IDS,
    "plamo3": _PLAMO_IDS,
    **{model: {"bos": 11, "eos": 11} for model in BYTE_LEVEL_BPE},
}

# Without an id for one of these roles, the loader takes any token that is spelled so.
SPECIAL_SPELLINGS = {
    "eot": (
        "<|eot_id|> <|im_end|> <|end|> <end_of_turn> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] "
        "<｜end▁of▁sentence｜> <end_of_utterance>"
    ),
    "eom": "<|eom_id|>",
    "fim_pre": (
        "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|> "
        "<|plamo:fim_prefix|>"
    ),
    "fim_suf": (
        "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|> "
        "<|plamo:fim_suffix|>"
    ),
    "fim_mid": (
        "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|> "
        "<|plamo:fim_middle|>"
    ),
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# BPE pre-tokenizers that change a default.
WITHOUT_BOS_ID = _names("chatglm-bpe glm4 glm5 inkling2")
ALWAYS_ADDING_BOS = _names("gemma4 granite-embed-multi-311m")
ADDING_BOS = _names(
    "chameleon falcon-h1 falcon3 jina-v5-nano lfm2 llama-bpe llama-v3 llama3 midm-2.0 nemotron-3.5-embed "
    "pixtral tekken tekken-num3"
)
ADDING_SEP = _names("jina-v1-en jina-v2-code roberta-bpe")
CLEANING_SPACES = _names(
    "a.x-4.0 bloom codeshell default domyn-small exaone exaone-moe falcon falcon-h1 falcon3 gigachat gpt-2 "
    "gpt3-finnish jais jais-2 jina-de jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es jina-v5-nano "
    "llama-bpe llama-v3 llama3 megrez mellum midm-2.0 minerva-7b mmbert modern-bert mpt nemotron-3.5-embed "
    "olmo phi-2 refact roberta-bpe smaug-bpe soprano stablelm2 starcoder whitespace"
)


def name_quirk(model_name: str) -> str | None:
    """The word in `general.name`, if any, that changes how whitespace beside special tokens is tokenized."""
    lowered = model_name.lower()
    if "phi-3" in lowered or "phi3" in lowered:
        return "phi-3"
    return "modern-bert" if "modern-bert" in lowered else None
