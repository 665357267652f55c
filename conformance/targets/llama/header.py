"""Make cffi bindings from a build's own headers, since struct layouts change from commit to commit."""

import re
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import cffi

from ...errors import ConformanceError
from .library import ARCH_NAME, ARCH_SUPPORTS_SAVE

_HEADERS = ("ggml.h", "ggml-backend.h", "ggml-cpu.h", "gguf.h", "llama.h")

# A build that lacks one of these can do less, and says so when the step comes.
FUNCTIONS = re.compile(
    r"ggml_(commit|backend_load_all_from_path|backend_reg_count|get_name|nbytes|nelements|backend_tensor_get)"
    r"|ggml_backend_dev_(count|get|name|description|type)"
    r"|llama_(backend_init|init_from_model|free|context_default_params|(de)?tokenize|(en|de)code|process)"
    r"|llama_model_(default_params|load_from_file|save_to_file|free|get_vocab|chat_template|n_\w+|rope_\w+)"
    r"|llama_model_(quantize(_default_params)?|has_\w+|is_\w+|decoder_start_token)"
    r"|llama_(memory_(seq_\w+|can_shift)|state_(seq_)?[gs]et_(size|data)(_ext)?|get_embeddings_seq)"
    r"|llama_vocab_(n_tokens|type|bos|eos|eot|sep|pad|mask|fim_\w+|get_add_\w+|is_eog)"
    r"|struct llama_model_(imatrix_data|tensor_override)"
    r"|llama_(adapter_lora_init|set_adapters_lora)"
    r"|llama_batch_(get_one|init|free|ext_\w+)"
    r"|llama_(get_memory|memory_clear|get_logits_ith|get_embeddings_ith|get_embeddings_nextn_ith|set_embeddings_nextn)"
)

_STAGING = f"const char * {ARCH_NAME}(int);" + "".join(f"bool {name}(int);" for name in ARCH_SUPPORTS_SAVE)

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_DIRECTIVE = re.compile(r"^\s*#(?:[^\n]*\\\n)*[^\n]*", re.M)
_CONSTANT = re.compile(r"^\s*#\s*define\s+(\w+)\s+(-?(?:0x[0-9a-fA-F]+|\d+))\s*$", re.M)
_DEPRECATED = re.compile(r'^\s*\w*DEPRECATED\s*\((.*),\s*(?:"[^"]*"\s*)+\)\s*$', re.S)
_DECORATION = re.compile(r'\b(?:LLAMA|GGML)_(?:BACKEND_)?API\b|\bGGML_(?:RESTRICT|NORETURN)\b|extern\s+"C"\s*\{')
# A struct behind a pointer needs no definition.
_REFERENCE = re.compile(r"\b(?:struct\s+\w+\b(?!\s*\*)|enum\s+\w+|(?<!struct )\w+)")


def write_bindings(include: Path, module: Path, functions: re.Pattern[str] = FUNCTIONS) -> None:
    """Write a Python module whose `ffi` knows these functions and every type that they need."""
    if not (include / "llama.h").is_file():
        raise ConformanceError(f"{include / 'llama.h'} is missing; the build's own header gives its struct layouts")
    # A checkout keeps ggml's headers in a folder of their own.
    paths = [folder / name for name in _HEADERS for folder in (include, include.parent / "ggml" / "include")]
    source = "\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())
    ffi = cffi.FFI()
    try:
        ffi.cdef(select(source, functions) + _STAGING)
    except (cffi.CDefError, cffi.FFIError) as error:
        raise ConformanceError(f"cannot read the headers in {include}: {error}") from None
    ffi.set_source(module.stem, None)
    with redirect_stdout(StringIO()):
        ffi.emit_python_code(str(module))


def select(source: str, functions: re.Pattern[str]) -> str:
    """Plain C declarations of the matching functions and of the types that they use, in the order given."""
    source = _COMMENT.sub("", source)
    constants = dict(_CONSTANT.findall(source))
    source = _DECORATION.sub("", _DIRECTIVE.sub("", source))
    statements = [" ".join(_DEPRECATED.sub(r"\1", each).split()) for each in _statements(source)]
    place = {name: index for index, statement in enumerate(statements) for name in _declared_names(statement)}

    pending = [index for name, index in place.items() if functions.fullmatch(name)]
    chosen = set(pending)
    while pending:
        for name in _REFERENCE.findall(statements[pending.pop()]):
            if (index := place.get(name)) is not None and index not in chosen:
                chosen.add(index)
                pending.append(index)
    text = "".join(statements[index] + ";\n" for index in sorted(chosen))
    # cffi cannot evaluate this, which sizes an array in ggml_tensor.
    text = text.replace("sizeof(int32_t)", "4")
    return re.sub(r"\w+", lambda word: constants.get(word[0], word[0]), text)


def _statements(source: str) -> Iterator[str]:
    depth = start = 0
    for mark in re.finditer(r'"[^"\n]*"|[{};]', source):
        if mark[0] == "{":
            depth += 1
        elif mark[0] == "}" and depth:
            depth -= 1
        elif mark[0] in "};" and not depth:
            # A brace here closes an `extern "C"`.
            yield source[start : mark.start()]
            start = mark.end()


def _declared_names(statement: str) -> Iterable[str]:
    tag = re.match(r"(?:typedef )?((?:struct|enum) \w+) ?\{", statement)
    names = [tag[1]] if tag else []
    if statement.startswith("typedef"):
        alias = re.search(r"(\w+)$", statement) or re.search(r"\( ?\* ?(\w+) ?\)", statement)
    else:
        alias = None if tag else re.search(r"(\w+) ?\(", statement)
    return [*names, alias[1]] if alias else names
