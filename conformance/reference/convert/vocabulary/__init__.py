"""Read a checkpoint's tokenizer as the keys that llama.cpp needs."""
