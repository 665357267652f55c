"""Models that stay close to Llama: SmolLM3, Arcee, Seed-OSS, EXAONE 4 and MiniMax M2."""

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams
from ..rope import llama3_factors, rope_hparams, rope_of
from .assumptions import partial_rope, require_every_fourth_without_rope, restated, sliding_hparams, usual
from .origins import PAIRED, numbered_experts, own_head
from .shared import DECODER, decoder_hparams, expert_hparams, has_attention_bias, note_lost_window

_BLOCKS_OF_EXAONE_32B = 64


def _smollm3(config: Config) -> Hparams:
    require_every_fourth_without_rope(config)
    if config.flag("use_sliding_window") or "sliding_attention" in str(config.get("layer_types")):
        note_lost_window(config)
    return decoder_hparams(config) | rope_hparams(config)


def _arcee(config: Config) -> Hparams:
    config.only("hidden_act", "relu2")
    return decoder_hparams(restated(config, hidden_act=None)) | rope_hparams(config, "llama3")


def _exaone4(config: Config) -> Hparams:
    found = decoder_hparams(config) | rope_hparams(config, "llama3")
    # The window also takes RoPE out of the blocks that do not slide, so even a short text would differ.
    has_window = config.get("sliding_window") is not None
    if has_window != (found[k.BLOCK_COUNT] == _BLOCKS_OF_EXAONE_32B):
        config.reject("sliding_window", f"set at {_BLOCKS_OF_EXAONE_32B} blocks and else null, as llama.cpp assumes")
    if not has_window:
        return found
    return found | sliding_hparams(config, 4 if config.get("layer_types") else config.count("sliding_window_pattern"))


def _minimax_m2(config: Config) -> Hparams:
    config.only("scoring_func", "sigmoid")
    by_share = rope_of(config).get("partial_rotary_factor") or not config.get("rotary_dim")
    return {
        **decoder_hparams(config),
        **rope_hparams(config),
        **expert_hparams(config),
        **(partial_rope(config) if by_share else {k.ROPE_DIMENSION_COUNT: config.count("rotary_dim")}),
        k.EXPERT_GATING_FUNC: k.SIGMOID,
    }


TYPES = {
    "smollm3": Family(
        "smollm3",
        _smollm3,
        DECODER | PAIRED,
        usual(vocab=128256, width=2048, ffn=11008, blocks=36, heads=16, context=32768, num_key_value_heads=4)
        | {"rope_theta": 2e6, "tie_word_embeddings": True},
    ),
    "arcee": Family(
        "arcee",
        _arcee,
        {**DECODER, **PAIRED, "rope_freqs": llama3_factors},
        usual(vocab=32000, width=2560, ffn=18432, blocks=32, heads=32, context=4096, rms_norm_eps=1e-5),
    ),
    "seed_oss": Family(
        "seed_oss",
        lambda config: decoder_hparams(config) | rope_hparams(config),
        DECODER,
        usual(vocab=155136, width=4096, ffn=27648, blocks=64, heads=80, context=524288, num_key_value_heads=8)
        | {"head_dim": 128, "attention_bias": True},
        has_attention_bias,
    ),
    "exaone4": Family(
        "exaone4",
        _exaone4,
        {**DECODER, "rope_freqs": llama3_factors, "post_ffw_norm": "post_feedforward_layernorm"},
        usual(vocab=102400, width=4096, ffn=16384, blocks=32, heads=32, context=2048, num_key_value_heads=32)
        | {"rms_norm_eps": 1e-5, "sliding_window": 4096, "sliding_window_pattern": 4},
    ),
    "minimax_m2": Family(
        "minimax-m2",
        _minimax_m2,
        {
            **DECODER,
            **own_head(),
            "ffn_gate_inp": "block_sparse_moe.gate",
            "exp_probs_b.bias": "block_sparse_moe.e_score_correction_bias",
            **numbered_experts("block_sparse_moe.experts"),
        },
        usual(vocab=200064, width=3072, ffn=1536, blocks=62, heads=48, context=196608, num_key_value_heads=8)
        | {"head_dim": 128, "rope_theta": 5e6, "num_local_experts": 256, "num_experts_per_tok": 8},
    ),
}
