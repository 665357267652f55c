"""The names that llama.cpp's template engine knows."""


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


STATEMENTS = _names("set if for macro call filter break continue generation endgeneration")
# What may follow a backslash in a string.
ESCAPES = frozenset("ntrbfvx\\'\"")
GLOBALS = _names("raise_exception dict namespace strftime_now range tojson")
# A text-to-speech template is also given these.
SPEECH_GLOBALS = _names("tts_norm_scan tts_norm_sub tts_dict tts_g2p")
TESTS = _names(
    "boolean callable odd even false true divisibleby string integer float number iterable sequence mapping lower "
    "upper none defined undefined eq equalto ge gt greaterthan lt lessthan ne in test sameas"
)
LOOP_FIELDS = _names("index index0 revindex revindex0 first last length previtem nextitem")

# The engine has one table for each type of value, which serves both its filters and its methods.
BY_TYPE = {
    "Integer": _names("default abs int float safe string tojson"),
    "Float": _names("default abs int float safe string tojson"),
    "Boolean": _names("default int float safe string tojson"),
    "String": _names(
        "default upper lower strip rstrip lstrip title capitalize length startswith endswith split rsplit replace "
        "format int float string slice safe tojson indent"
    ),
    "Array": _names(
        "default list first last length slice selectattr select rejectattr reject sum join string tojson map append "
        "pop sort reverse min max unique"
    ),
    "Object": _names("get keys list values items tojson string length dictsort"),
    "None": _names("default tojson string safe items map reject rejectattr select selectattr unique"),
    "Undefined": _names(
        "default capitalize first items join last length list lower map max min reject rejectattr replace reverse "
        "safe select selectattr sort string strip sum title truncate unique upper wordcount"
    ),
}
# What only an undefined value has is of no use to a template.
METHODS = frozenset[str]().union(*(names for kind, names in BY_TYPE.items() if kind != "Undefined"))
# Other names for filters. They do not hold for methods.
ALIASES = {"count": "length", "d": "default", "trim": "strip"}
FILTERS = METHODS | ALIASES.keys()
# These filters first turn any defined value into a string.
OF_TEXT = _names("capitalize lower replace strip title upper")
# The filters that take a test's name, and its place among their arguments.
TEST_ARGUMENT = {"select": 0, "reject": 0, "selectattr": 1, "rejectattr": 1}

# The templates that llama.cpp has in C++, for use without the engine.
TEMPLATES = _names(
    "chatml llama2 llama2-sys llama2-sys-bos llama2-sys-strip mistral-v1 mistral-v3 mistral-v3-tekken mistral-v7 "
    "mistral-v7-tekken phi3 phi4 falcon3 zephyr monarch gemma orion openchat vicuna vicuna-orca deepseek deepseek2 "
    "deepseek3 deepseek-ocr command-r llama3 chatglm3 chatglm4 glmedge minicpm exaone3 exaone4 exaone-moe rwkv-world "
    "granite granite-4.0 granite-4.1 gigachat megrez yandex bailing bailing-think bailing2 llama4 smolvlm hunyuan-moe "
    "gpt-oss hunyuan-dense hunyuan-vl kimi-k2 seed_oss grok-2 pangu-embedded solar-open"
)
