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
PRE_TOKENIZERS = CLEANING_SPACES | _names(
    "afmoe bailingmoe bailingmoe2 chameleon chatglm-bpe cohere2moe command-r dbrx deepseek-coder deepseek-llm "
    "deepseek-r1-qwen deepseek-v3 domyn-edge exaone4 f2llmv2 flint gemma4 glm4 glm5 gpt-4o granite-docling "
    "granite-embed-multi-311m granite-embed-multi-97m grok-2 hunyuan hunyuan-dense hy_v4 inkling2 joyai-llm "
    "k2-horizon kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama4 mellum2 minicpm5 minimax-m2 pixtral poro-chat "
    "qwen2 qwen35 sarvam-moe seed-coder smollm solar-open spark2_5 superbpe talkie tekken tekken-num3 tiny_aya "
    "trillion ufakzeka viking youtu zonos3"
)
# These work on text with spaces shown as U+2581, not on bytes.
ESCAPING_SPACES = _names("domyn-small gemma4 granite-embed-multi-311m mmbert sarvam-moe")

# Tokens that end generation by their spelling alone.
STOP_SPELLINGS = _names(
    "<|eot_id|> <|eot|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <end_of_turn> <|endoftext|> </s> "
    "<|eom_id|> <EOT> _<EOT> [EOT] [EOS] <|end_of_text|> <end_of_utterance> <eos> <turn|> <|tool_response> "
    "<｜end▁of▁sentence｜> [e~[ <|ifm|im_end|>"
)
STOP_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# Further ones, by pre-tokenizer.
OWN_STOP_SPELLINGS = {"flint": _names("<|user|> <|observation|>")}
# Beside one token from each of two sets, "<|end|>" closes a message, and generation goes on.
END_CLOSES_A_MESSAGE = (_names("<|call|> <|calls|>"), _names("<|return|> <|flush|>"))
# Beside this token, or where one of these is a stop token, "</s>" is a piece of HTML.
WITH_PLAIN_END_TAG = '<rfl:parameter name="'
STOPS_WITH_PLAIN_END_TAG = _names("<|tool_response> <|plamo:eos|>")
# Chat parsers must see these, so the loader makes them user-defined.
ALWAYS_SHOWN = _names("<|channel|> <|message|> <|start|> <|constrain|>")
# The architectures and pre-tokenizers under which "<mask>" takes the spaces before it.
MASK_TAKES_SPACES = _names("nomic-bert-moe jina-bert-v3 jina-v2-de jina-v2-es jina-v2-code mmbert")

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


def byte_alphabet() -> list[str]:
    """The character for each byte in byte-level BPE: printable Latin-1 as itself, the rest numbered from U+0100."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == 0x20]
    return [chr(0x100 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


def name_quirk(model_name: str) -> str | None:
    """The word in `general.name`, if any, that changes how whitespace beside special tokens is tokenized."""
    lowered = model_name.lower()
    if "phi-3" in lowered or "phi3" in lowered:
        return "phi-3"
    return "modern-bert" if "modern-bert" in lowered else None
