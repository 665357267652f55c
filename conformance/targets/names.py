"""The targets that are selected by name."""

LLAMA_CPP_PYTHON = "llama-cpp-python"
GGUF_PY = "gguf-py"
REFERENCE = "reference"
