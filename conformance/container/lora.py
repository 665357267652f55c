"""How a LoRA adapter's tensors are laid out."""


def is_embedding(weight: str) -> bool:
    """Whether llama.cpp takes this weight's pair the other way round, as it does for a table of tokens."""
    return weight.endswith("token_embd.weight")
