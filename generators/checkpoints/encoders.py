"""Tiny checkpoints of BERT's relatives and of T5."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .case import CheckpointCase, Contents
from .tokenizers import VOCAB_SIZE, Files, spiece, vocab_txt, wordpiece, wrapped_byte_level, wrapped_unigram

_BERT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "vocab_size": VOCAB_SIZE,
}
_POST_NORM = {**_BERT, "layer_norm_eps": 3e-5, "type_vocab_size": 2}
_ROBERTA = {**_POST_NORM, "type_vocab_size": 1, "pad_token_id": 3, "bos_token_id": 1, "eos_token_id": 2}
_DISTILBERT = {
    "dim": 64,
    "hidden_dim": 96,
    "n_layers": 2,
    "n_heads": 4,
    "max_position_embeddings": 256,
    "vocab_size": VOCAB_SIZE,
}
_MODERN = {
    **_BERT,
    "num_hidden_layers": 3,
    "global_attn_every_n_layers": 2,
    "local_attention": 6,
    "global_rope_theta": 500.0,
    "local_rope_theta": 200.0,
    # Published configs have both. transformers reads the first, and llama.cpp's converter the second.
    **dict.fromkeys(("norm_eps", "layer_norm_eps"), 3e-5),
    "pad_token_id": 0,
    **dict.fromkeys(("bos_token_id", "cls_token_id"), 1),
    **dict.fromkeys(("eos_token_id", "sep_token_id"), 2),
}
# As published, with the names of Nomic's own code beside those of transformers.
_NOMIC = {
    **_POST_NORM,
    "rope_theta": 500.0,
    "activation_function": "swiglu",
    "n_positions": 8192,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
    **dict.fromkeys(
        ("causal", "prenorm", "rotary_emb_interleaved", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"), False
    ),
}
_LABELS = {"id2label": {"0": "no", "1": "maybe", "2": "yes"}}
# T5 does not scale its scores, so short heads keep them small.
_T5 = {
    "d_model": 64,
    "d_ff": 96,
    "d_kv": 8,
    "num_heads": 4,
    "num_layers": 3,
    "num_decoder_layers": 2,
    "relative_attention_num_buckets": 12,
    "layer_norm_epsilon": 3e-5,
    "vocab_size": VOCAB_SIZE,
    "eos_token_id": 2,
    "pad_token_id": 0,
    "decoder_start_token_id": 3,
}
_LATER_T5 = {**_T5, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}


def _case(
    variant: str, model_type: str, class_name: str, tokenizer: Callable[[], Files], settings: dict[str, Any]
) -> CheckpointCase:
    config = {"model_type": model_type, "architectures": [class_name], **settings}
    return CheckpointCase(variant, config, tokenizer, change=partial(_as_saved, model_type, class_name))


def _as_saved(model_type: str, class_name: str, contents: Contents) -> None:
    """A model with a head has the rest under a root."""
    root = {"xlm-roberta": "roberta", "modernbert": "model"}.get(model_type, model_type)

    def saved(name: str) -> str:
        name = name.removeprefix("model.")
        name = f"transformer.{name}" if name.startswith("layer.") else name
        is_body = not name.startswith(("classifier.", "pre_classifier.", "head."))
        return f"{root}.{name}" if is_body and class_name.endswith("Classification") else name

    contents.tensors = {saved(name): each for name, each in contents.tensors.items()}


ENCODER_CASES = (
    _case("vocab-txt", "bert", "BertModel", vocab_txt, _POST_NORM),
    _case("classifier", "bert", "BertForSequenceClassification", wordpiece, _POST_NORM | _LABELS),
    _case("roberta", "roberta", "RobertaModel", wrapped_byte_level, _ROBERTA),
    _case("xlm-roberta", "xlm-roberta", "XLMRobertaForSequenceClassification", wrapped_unigram, _ROBERTA | _LABELS),
    _case("distilbert", "distilbert", "DistilBertForSequenceClassification", wordpiece, _DISTILBERT | _LABELS),
    _case("base", "nomic_bert", "NomicBertModel", wordpiece, _NOMIC),
    _case("base", "modernbert", "ModernBertModel", wrapped_byte_level, _MODERN),
    _case("classifier", "modernbert", "ModernBertForSequenceClassification", wrapped_byte_level, _MODERN | _LABELS),
    _case("base", "t5", "T5ForConditionalGeneration", spiece, _LATER_T5),
    _case("umt5", "umt5", "UMT5ForConditionalGeneration", spiece, _LATER_T5),
    _case("base", "t5", "T5EncoderModel", spiece, _T5),
)
