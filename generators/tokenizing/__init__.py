"""Texts that tokenizers disagree on, and vocabulary-only files whose token ids show how each was cut."""
