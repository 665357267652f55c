"""What a GGUF vocabulary should make of text, by the tokenizers and sentencepiece libraries."""
