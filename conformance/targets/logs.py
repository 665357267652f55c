"""Read llama.cpp's log."""

import re

# In order of preference: the first says why, the later ones only that it went wrong.
_CAUSES = (
    re.compile(r"^(?:\S*?|(?:/|[A-Za-z]:\\)[^:\n]*[/\\])([\w.-]+\.(?:cpp|c|h):\d+: .*)", re.M),
    re.compile(r"^\s*what\(\):\s*(.*)", re.M),
    re.compile(r"^gguf_init_from_\w+: (.*)", re.M),
    re.compile(r"^\w+: error loading model: (?:error loading model \w+: )?(?:\w+: )?(.*)", re.M),
    re.compile(r"^\w+: failed to initialize the context: (.*)", re.M),
    re.compile(r"^\w+: failed to apply lora adapter: (.*)", re.M),
    re.compile(r"llama_model_quantize: failed to quantize:\s+(.*)"),
)
# The saver's constructor refuses an architecture by an assertion. The second name is that of older builds.
_DECLINED_SAVE = re.compile(
    r"llama-model-saver\.cpp:\d+: GGML_ASSERT\("
    r"(llama_arch_supports_save|llama_model_saver_supports_arch)\([^()]*\)\) failed"
)
_HPARAM = re.compile(r"^print_info: (\S.*?) *= (.*)$", re.M)
# These describe the file rather than the model, or are compared exactly elsewhere.
_NOT_HPARAMS = ("file ", "model params", "general.name", "EOG token")


def explain(log: str) -> str:
    """The line that best says why a call failed, or nothing."""
    for pattern in _CAUSES:
        if match := pattern.search(log):
            return re.sub(r"\s+", " ", match[1]).strip()
    return ""


def declines_to_save(log: str) -> bool:
    """A build that does not export its C++ functions cannot be asked beforehand which architectures it saves."""
    return bool(_DECLINED_SAVE.search(log))


def logged_hparams(log: str) -> dict[str, str]:
    """The hparams that a load prints, rounded as it prints them."""
    return {name: value for name, value in _HPARAM.findall(log) if not name.startswith(_NOT_HPARAMS)}
