"""The tiny models that several suites take for `--quick`. Sharing them pays: each is written, loaded and run once."""


def variants_of(architecture: str, *variants: str) -> tuple[str, ...]:
    return tuple(f"{architecture}/{variant}" for variant in variants)


# A plugin's architectures are among these too.
EVERY_ARCHITECTURE = "*/plain"

# What all architectures share, in one of them: defaults, layouts, RoPE scaling, tensor types, and MTP left unloaded.
SHARED_CODE = (
    *variants_of("llama", "minimal", "all-keys", "all-tensors", "tied", "moe", "fused-qkv", "yarn", "longrope"),
    *variants_of("llama", "f16", "q8_0", "q4_0"),
    *variants_of("qwen35", "mtp", "mtp-2", "zero-main", "mtp-only", "trunk-only"),
)

# A spread of MTP graphs. Explaining the known departures of some others takes ten times as long as comparing them.
MTP_HEADS = tuple(
    f"{name}/mtp/mtp-on"
    for name in ("cohere2moe", "deepseek2", "glm4moe", "hy_v3", "nemotron_h_moe", "qwen35moe", "qwen3next", "step35")
)

# With these, each key that any tiny model holds off its default is in some quick case. tests/api/test_quick.py names
# the keys that are not.
RARE_KEYS = (
    *(f"{name}/all-keys" for name in ("deepseek2", "dflash", "eagle3", "granite", "grok", "k2-horizon", "qwen4exp")),
    *variants_of("llama", "hadamard", "old-spellings", "precision", "unigram"),
    *variants_of("dflash", "deepseek41", "dflash2", "lilicorr"),
    *("clover_moe/recurrent-array", "glm5-next/no-tail", "lfm2/decision", "mistral3/adaptive-norm"),
    "nanbeige/loops-without-norm",
)
