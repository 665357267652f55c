"""Every projector type that llama.cpp loads.

Of the types that encode a speaker or generate audio, only the output and the standard blocks are declared.
"""

from dataclasses import replace
from functools import partial

from .projector import AUDIO, GENERATION, VISION, ProjectorType, Stack


def _weights(stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}.weight" for stem in stems.split())


def _biased(stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{part}" for stem in stems.split() for part in ("weight", "bias"))


_vision, _audio, _generation = (partial(ProjectorType, modality) for modality in (VISION, AUDIO, GENERATION))

_SCALE, _MERGE, _STACK = "projector.scale_factor", "spatial_merge_size", "projector.stack_factor"
_PIXELS = ("image_min_pixels", "image_max_pixels")
_TILES = ("preproc_min_tiles", "preproc_max_tiles")
_LONGEST_EDGE, _KV_HEADS = "preproc_image_size", "attention.head_count_kv"

_CLASS, _PATCH_BIAS, _SECOND_FRAME = "v.class_embd", "v.patch_embd.bias", "v.patch_embd.weight.1"
_QKV = "attn_q attn_k attn_v"
_MLP_0_2, _MLP_1_2 = _biased("mm.0 mm.2"), _biased("mm.1 mm.2")
_INPUT_NORM = _biased("mm.input_norm")

_llava = partial(_vision, in_each_block=_weights(_QKV), spare_blocks=True, positions="looked up")
_MOBILE_BLOCKS = tuple(
    f"mm.model.mb_block.{block}.block.{name}"
    for block in (1, 2)
    for name in (*_weights("0.0 2.0"), *_biased("0.1 1.fc1 1.fc2 2.1"))
)
# Yi-VL's, which is also named `mlp`, and is told by its mm.3.weight.
MLP_WITH_NORMS = _llava("mm.3.bias", _biased("mm.0 mm.1 mm.3 mm.4"))

_QWEN2_VL = _vision(
    "mm.2.bias",
    (*_MLP_0_2, _SECOND_FRAME),
    optional_keys=(_MERGE, "n_wa_pattern", *_PIXELS),
    choices={_MERGE: (2,)},
    in_each_block=_biased(_QKV),
)
# MiniCPM-V 4.6 and later have this, unless their scale factor is 2.
MINICPM_MERGER = tuple(
    f"v.vit_merger.{name}" for name in _biased("ln1 ds_ln") + _weights(f"{_QKV} attn_out ds_ffn_up ds_ffn_down")
)
_Q_FORMER = _biased(
    "self_attn_q self_attn_k self_attn_v self_attn_out self_attn_norm "
    "cross_attn_q cross_attn_k cross_attn_v cross_attn_out cross_attn_norm ffn_up ffn_down ffn_norm"
)
# Granite 4 has these for each feature layer.
GRANITE_PROJECTOR = ("img_pos", "query", *_biased("linear norm post_norm"), *_Q_FORMER)
_MINICPM_4_6 = _vision(
    "mm.down.weight",
    _weights("mm.input_norm mm.up mm.down"),
    optional_keys=(_SCALE, "wa_layer_indexes"),
    choices={_SCALE: (2, 4)},
    in_each_block=_weights(_QKV),
    positions="looked up",
)
_LFM2 = _vision(
    "mm.2.weight",
    _MLP_1_2,
    optional_keys=("image_resize_algo", _SCALE, *_TILES, "preproc_tile_size", "preproc_max_pixels_tolerance"),
    choices={"image_resize_algo": ("bilinear", "bicubic", "lanczos")},
    spare_blocks=True,
    positions="added",
    merges=("mm.1.weight", _SCALE),
)
_KIMI = _vision(
    "mm.2.weight",
    _MLP_1_2 + _INPUT_NORM,
    optional_keys=(_SCALE, *_PIXELS),
    positions="added",
    merges=("mm.1.weight", _SCALE),
)
_LIGHTON = _vision("mm.2.weight", _weights("mm.1 mm.2"), optional_keys=(_MERGE, _LONGEST_EDGE))
_DOTS = _vision(
    "mm.2.weight",
    (*_MLP_0_2, *_INPUT_NORM, "mm.post_norm.weight"),
    keys=(_SCALE, *_PIXELS),
    merges=("mm.0.weight", _SCALE),
)
_DEEPSEEK_OCR = _vision(
    "mm.model.fc.weight",
    (
        *_weights("v.sam.pos_embd v.sam.neck.0 v.sam.neck.2 v.sam.net_2 v.sam.net_3"),
        *_biased("v.sam.patch_embd v.sam.neck.1 v.sam.neck.3 mm.model.fc"),
        "v.view_seperator",
    ),
    keys=("sam.block_count", "sam.head_count", "sam.embedding_length", "window_size"),
    optional_keys=_TILES,
    blocks="extended",
    other_stacks=(
        Stack(
            "v.sam.blk",
            "sam.block_count",
            _biased("attn.qkv attn.out pre_ln post_ln mlp.lin1 mlp.lin2") + _weights("attn.pos_h attn.pos_w"),
        ),
    ),
)
_DEEPSEEK_4_1 = _vision(
    "mm.2.weight",
    (*_MLP_1_2, "v.image_newline", "v.token_embd.img_start", "v.token_embd.img_end"),
    keys=(_SCALE, "image_min_pixels"),
)
_GLM4V = _vision(
    "mm.down.weight",
    (
        *_weights("mm.model.fc mm.up mm.gate mm.down mm.post_norm"),
        *(*_biased("mm.patch_merger"), _PATCH_BIAS, _SECOND_FRAME),
    ),
    optional_keys=(_MERGE,),
)
_nemotron = partial(
    _vision,
    "mm.model.mlp.3.weight",
    (*_weights("mm.model.mlp.0 mm.model.mlp.1 mm.model.mlp.3"), _CLASS),
    positions="added",
    merges=("mm.model.mlp.1.weight", _SCALE),
)
_GEMMA3_HEAD = _weights("mm.input_projection mm.soft_emb_norm")

_OF_IMAGES = {
    "mlp": _llava("mm.2.weight", _MLP_0_2),
    "ldp": _llava("mm.model.mb_block.1.block.2.1.bias", _biased("mm.model.mlp.1 mm.model.mlp.3") + _MOBILE_BLOCKS),
    "ldpv2": _llava("mm.model.peg.0.bias", _biased("mm.model.mlp.0 mm.model.mlp.2 mm.model.peg.0")),
    "adapter": _llava(
        "adapter.linear.dense_4h_to_h.weight",
        (
            *(f"adapter.linear.{name}" for name in _weights("linear dense_h_to_4h gate dense_4h_to_h")),
            *(*_biased("adapter.conv adapter.linear.norm1"), "adapter.boi", "adapter.eoi"),
        ),
    ),
    "resampler": _vision(
        "resampler.proj.weight",
        tuple(
            f"resampler.{name}"
            for name in (
                *("pos_embed_k", "query", *_weights("proj kv")),
                *_biased("attn.q attn.k attn.v attn.out ln_q ln_kv ln_post"),
            )
        ),
        choices={"minicpmv_version": (0, 2, 3, 4, 5, 6, 100045)},
        spare_blocks=True,
        positions="looked up",
    ),
    "minicpmv4_6": _MINICPM_4_6,
    "minicpmv4_7": replace(_MINICPM_4_6, tensors=(*_MINICPM_4_6.tensors, "v.tok_embd_sep")),
    "minicpm_ocr_1_0": _MINICPM_4_6,
    "qwen2vl_merger": _QWEN2_VL,
    "qwen2.5vl_merger": replace(_QWEN2_VL, keys=("n_wa_pattern",)),
    "qwen3vl_merger": replace(
        _QWEN2_VL, tensors=(*_QWEN2_VL.tensors, _PATCH_BIAS), in_each_block=_biased("attn_qkv"), positions="added"
    ),
    "ling3vl": replace(_QWEN2_VL, tensors=_QWEN2_VL.tensors + _INPUT_NORM, in_each_block=(), positions="added"),
    "exaone4_5": _vision(
        "mm.2.bias",
        _QWEN2_VL.tensors,
        keys=(*_PIXELS, _KV_HEADS),
        optional_keys=(_MERGE, "n_wa_pattern"),
        in_each_block=_weights("attn_qkv"),
    ),
    "mimovl": _vision(
        "mm.2.weight",
        (*_weights("mm.0 mm.2"), _SECOND_FRAME),
        keys=(_KV_HEADS, "window_size", "wa_pattern_mode", *_PIXELS),
        optional_keys=(_MERGE,),
        in_each_block=_weights("attn_qkv"),
    ),
    "magevl": _vision("mm.2.bias", (*_MLP_0_2, "v.rope_freqs.weight"), keys=(_MERGE, *_PIXELS)),
    "youtuvl": _vision(
        "mm.2.bias",
        (*_MLP_0_2, "mm.input_norm.weight"),
        keys=("window_size", "wa_layer_indexes"),
        optional_keys=(_MERGE,),
        in_each_block=_biased(_QKV),
    ),
    "step3vl": _vision(
        "mm.model.fc.weight",
        _weights("mm.0 mm.1 mm.model.fc"),
        optional_keys=(_SCALE, _LONGEST_EDGE),
        positions="added",
    ),
    "gemma3": _vision(
        "mm.input_projection.weight", _GEMMA3_HEAD, output_axis=0, optional_keys=(_SCALE,), positions="exact"
    ),
    "gemma3nv": _vision(
        "mm.input_projection.weight", _GEMMA3_HEAD, output_axis=0, optional_keys=(_SCALE,), blocks="none"
    ),
    "gemma4v": _vision("mm.input_projection.weight", optional_keys=(_SCALE,), positions="looked up"),
    "gemma4uv": _vision(
        "mm.input_projection.weight",
        _biased("v.patch_norm.1 v.patch_norm.2 v.patch_norm.3"),
        optional_keys=(_SCALE,),
        blocks="extended",
        positions="looked up",
    ),
    "idefics3": _vision(
        "mm.model.fc.weight",
        optional_keys=(_SCALE, _LONGEST_EDGE),
        positions="exact",
        merges=("mm.model.fc.weight", _SCALE),
    ),
    "cohere2v": _vision(
        "mm.2.weight", _MLP_1_2, keys=(_SCALE, "preproc_max_tiles"), positions="exact", merges=("mm.1.weight", _SCALE)
    ),
    "janus_pro": _vision("mm.1.bias", _biased("mm.0 mm.1"), positions="exact"),
    "phi4": _vision("mm.2.weight", _MLP_0_2, keys=_PIXELS, spare_blocks=True, positions="added"),
    "lfm2": _LFM2,
    "d1omni_v": _LFM2,
    "lfm3vl": _vision(
        "mm.2.bias",
        _MLP_0_2 + _INPUT_NORM,
        keys=("image_resize_algo", _MERGE, _KV_HEADS, *_PIXELS),
        choices={"image_resize_algo": ("bilinear", "bicubic"), _MERGE: (2,)},
        blocks="mixed",
    ),
    "pixtral": replace(_LIGHTON, tensors=(*_LIGHTON.tensors, "v.token_embd.img_break")),
    "lightonocr": _LIGHTON,
    "internvl": _vision(
        "mm.model.mlp.3.weight",
        (*_biased("mm.model.mlp.0 mm.model.mlp.1 mm.model.mlp.3"), _CLASS),
        optional_keys=(_SCALE, *_TILES),
        positions="added",
    ),
    "nemotron_v2_vl": _nemotron(optional_keys=(_SCALE,)),
    "nemotron_omni": _nemotron(keys=(_SCALE, *_PIXELS)),
    "llama4": _vision(
        "mm.model.fc.weight",
        (*_weights("mm.model.mlp.1 mm.model.mlp.2"), _CLASS),
        optional_keys=(_SCALE,),
        positions="added",
    ),
    "kimivl": replace(_KIMI, optional_keys=(_SCALE,)),
    "kimik25": _KIMI,
    "kimik31": replace(_KIMI, tensors=_weights("mm.1 mm.2 mm.post_norm")),
    "paddleocr": _vision("mm.2.weight", _KIMI.tensors, keys=_PIXELS, positions="added"),
    "cogvlm": _vision(
        "mm.down.weight",
        (*_weights("mm.model.fc mm.up mm.gate mm.down"), *_biased("mm.post_fc_norm"), "v.boi", "v.eoi", _CLASS),
        in_each_block=_biased("attn_qkv"),
        positions="added",
    ),
    "dots_ocr": _DOTS,
    "dots3note_v": replace(_DOTS, keys=(_MERGE, *_PIXELS, "expert_used_count"), merges=("mm.0.weight", _MERGE)),
    "deepseekocr": _DEEPSEEK_OCR,
    "deepseekocr2": replace(_DEEPSEEK_OCR, keys=(*_DEEPSEEK_OCR.keys, _KV_HEADS)),
    "deepseek4v": replace(_DEEPSEEK_4_1, tensors=(*_DEEPSEEK_4_1.tensors, "v.token_embd.img_pad")),
    "deepseek41v": _DEEPSEEK_4_1,
    "glm4v": _GLM4V,
    "glm5v": replace(_GLM4V, keys=("swiglu_clamp", *_PIXELS)),
    "yasa2": _vision("mm.2.weight", _weights("mm.0 mm.2"), blocks="extended"),
    "hunyuanvl": _vision(
        "mm.model.fc.weight",
        (
            *(*_MLP_0_2, *_biased("mm.model.fc"), *_weights("mm.pre_norm mm.post_norm")),
            *("mm.image_begin", "mm.image_end", "v.image_newline"),
        ),
        optional_keys=(_MERGE, *_PIXELS),
        positions="added",
    ),
    "minimax_m3": _vision(
        "mm.merger.fc2.bias",
        (*_MLP_1_2, *_biased("mm.merger.fc1 mm.merger.fc2"), _SECOND_FRAME),
        optional_keys=(_MERGE,),
    ),
    "granite4_vision": _vision(
        None,
        ("v.image_newline",),
        keys=("feature_layer", "projector.spatial_offsets", "projector.query_side", "projector.window_side"),
        in_each_block=_weights(_QKV),
        spare_blocks=True,
        positions="added",
    ),
    "muse-glimmer": _vision("mm.2.weight", _weights("mm.0 mm.1 mm.2"), optional_keys=(_MERGE,), positions="added"),
    "sensenova_u1": _vision(
        None,
        (*_biased("mm.0"), _PATCH_BIAS),
        keys=_PIXELS,
        optional_keys=(_MERGE,),
        choices={_MERGE: (2,)},
        blocks="extended",
    ),
    "inkling2v": _vision(
        "mm.2.weight",
        (*_weights("mm.1 mm.2 v.class_position_embd"), *_biased("v.pre_ln"), _CLASS),
        keys=(_MERGE,),
        positions="added",
        merges=("mm.1.weight", _MERGE),
    ),
}
# These start from something other than v.patch_embd.weight.
WITHOUT_PATCH_EMBEDDING = frozenset(("gemma3nv", "deepseekocr", "deepseekocr2"))

_CONV_1D, _CONV_2D = _biased("a.conv1d.1 a.conv1d.2"), _biased("a.conv2d.1 a.conv2d.2 a.conv2d.3")
_AUDIO_MLP = "mm.a.mlp.1 mm.a.mlp.2"
_whisper = partial(_audio, optional_keys=(_STACK,), positions="added")

_SUBSAMPLING = _biased("a.conv1d.0 a.conv1d.2 a.conv1d.3 a.conv1d.5 a.conv1d.6 a.pre_encode.out")
_LFM_AUDIO = _SUBSAMPLING + _biased("mm.a.mlp.0 mm.a.mlp.1 mm.a.mlp.3")
_CONFORMER_NORMS = (*_weights(_QKV), *_biased("ffn_norm ffn_norm_1 norm_conv conv_norm"))
_RELATIVE_POSITIONS = ("pos_bias_u", "pos_bias_v", "linear_pos.weight")
_conformer = partial(
    _audio,
    blocks="extended",
    in_each_block=_CONFORMER_NORMS + _RELATIVE_POSITIONS + _biased("ffn_up_1 ffn_down_1 conv_dw conv_pw1 conv_pw2"),
)
_STAGES = ("conv_kernel_size", "patch_sizes", "depths")
_CODES = "a.gen.code.out_embd.weight"

_OF_SOUND = {
    "ultravox": _whisper(
        "mm.a.mlp.2.weight", _CONV_1D + _weights(f"{_AUDIO_MLP} mm.a.norm_pre mm.a.norm_mid"), keys=(_STACK,)
    ),
    "voxtral": _whisper("mm.a.mlp.2.weight", _CONV_1D + _weights(_AUDIO_MLP), keys=(_STACK,)),
    "qwen2a": _whisper("mm.a.fc.weight", _CONV_1D + _biased("mm.a.fc")),
    "musicflamingo": _whisper("mm.a.mlp.2.weight", _CONV_1D + _biased(_AUDIO_MLP)),
    "higgs_audio": _whisper("mm.a.mlp.2.weight", _CONV_1D + _biased(f"{_AUDIO_MLP} a.downsample.conv")),
    "glma": _whisper(
        "mm.a.mlp.2.weight", (*_CONV_1D, *_biased(f"{_AUDIO_MLP} mm.a.norm_pre"), "v.boi", "v.eoi"), keys=(_STACK,)
    ),
    "meralion": _whisper(
        "mm.a.mlp.3.weight", _CONV_1D + _biased(f"mm.a.mlp.0 {_AUDIO_MLP} mm.a.mlp.3 mm.a.norm_pre"), keys=(_STACK,)
    ),
    "qwen3a": _whisper("mm.a.mlp.2.weight", (*_CONV_2D, "a.conv_out.weight", *_biased(_AUDIO_MLP))),
    "voxtral_rt": _audio(
        "mm.a.mlp.2.weight",
        _CONV_1D + _weights(_AUDIO_MLP),
        keys=(_STACK, "window_size"),
        in_each_block=(*_biased("attn_q attn_v"), "attn_k.weight"),
    ),
    "dots3note_a": _audio(
        "mm.a.mlp.3.weight", (*_CONV_2D, "a.conv_out.weight", *_biased("mm.a.norm_pre mm.a.mlp.1 mm.a.mlp.3"))
    ),
    "mimo_audio": _audio(
        "mm.a.mlp.2.weight",
        (
            *(*_CONV_1D, *_biased("a.downsample.norm")),
            *_weights(f"{_AUDIO_MLP} a.downsample.conv a.rvq.codebook mm.a.code_embd mm.a.local_norm"),
        ),
        keys=(
            *("rvq.num_quantizers", "rvq.codebook_size", "window_size", "wa_pattern_mode"),
            *("local_block_count", "local_group_size"),
        ),
        other_stacks=(
            Stack(
                "mm.a.local_blk",
                "local_block_count",
                _biased(_QKV) + _weights("attn_out ffn_gate ffn_up ffn_down ln1 ln2"),
            ),
        ),
    ),
    "gemma4a": _audio(
        "mm.a.input_projection.weight",
        _weights("a.conv1d.0 a.conv1d.1 a.input_projection"),
        blocks="extended",
        in_each_block=_weights("ffn_norm ffn_norm_1 ffn_up_1 ffn_down_1 conv_pw1 conv_dw conv_pw2"),
    ),
    "gemma4ua": _audio("mm.a.input_projection.weight", blocks="extended"),
    "lfm2a": _conformer("a.position_embd.weight", _LFM_AUDIO, output_axis=0),
    "d1omni_a": _conformer("mm.a.mlp.3.weight", _LFM_AUDIO + _biased("mm.a.mlp.4 mm.a.mlp.5 mm.a.mlp.6")),
    "lfm3a": _audio("mm.a.mlp.3.weight", (*_LFM_AUDIO, "a.post_ln.weight"), keys=("window_size",), blocks="mixed"),
    "parakeet": _conformer(
        "mm.a.mlp.2.weight",
        _SUBSAMPLING + _weights(f"{_AUDIO_MLP} mm.a.norm_pre mm.model.mlp.0 mm.model.mlp.1 mm.model.mlp.3"),
        keys=("subsampling_factor", "conv_kernel_size"),
        choices={"subsampling_factor": (8,)},
        in_each_block=(
            *(*_CONFORMER_NORMS, *_RELATIVE_POSITIONS, "conv_norm_mean", "conv_norm_var"),
            *_weights("ffn_up_1 ffn_down_1 conv_dw conv_pw1 conv_pw2"),
        ),
    ),
    "granite_speech": _conformer(
        "a.proj_linear.weight",
        (
            *(*_biased("a.input_projection a.enc_ctc_out a.enc_ctc_out_mid a.proj_norm a.proj_linear"), "a.proj_query"),
            *(f"a.proj_blk.{block}.{name}" for block in (0, 1) for name in _Q_FORMER),
        ),
        keys=(
            *("chunk_size", "conv_kernel_size", "max_pos_emb"),
            *("projector.window_size", "projector.downsample_rate", "projector.head_count"),
        ),
        in_each_block=(
            *(*_CONFORMER_NORMS, "attn_rel_pos_emb", "conv_dw.weight"),
            *_biased("ffn_up_1 ffn_down_1 conv_pw1 conv_pw2"),
        ),
    ),
    "nemotron_transcribe": _audio(
        "mm.a.fc.weight",
        (
            *(*_weights("a.input_projection a.spk.input_projection"), "a.fusion.spk_kernel"),
            *_biased("a.spk.head.proj a.spk.head.upsample a.spk.head.fc1 a.spk.head.fc2"),
            *_biased("a.spk.pre_ln a.spk.post_ln a.fusion.asr_norm a.fusion.spk_norm mm.a.fc"),
        ),
        keys=("subsampling_factor", "rope_dims", "spk.block_count", "spk.head_count"),
        choices={"subsampling_factor": (8,)},
        blocks="extended",
        in_each_block=("attn_qkv.weight", "attn_q_norm.bias", "attn_k_norm.bias"),
        other_stacks=(
            Stack("a.spk.blk", "spk.block_count", ("attn_qkv.weight", *_biased("ln1 ln2 attn_out ffn_up ffn_down"))),
        ),
    ),
    "muse-spark-audio": _audio(
        "mm.a.fc.weight",
        _biased("mm.a.fc") + _weights("a.pre_ln a.post_ln"),
        keys=(*_STAGES, "hidden_sizes"),
        blocks="none",
        other_stacks=(Stack("a.blk", "block_count", _biased("ffn_up ffn_down")),),
    ),
    "vibevoice_asr": _audio(
        "mm.a.mlp.1.weight",
        _biased(f"mm.a.mlp.0 {_AUDIO_MLP} mm.a.mlp.3") + _weights("mm.a.mlp_norm.0 mm.a.mlp_norm.2"),
        keys=_STAGES,
        blocks="none",
        other_stacks=tuple(
            Stack(
                f"a.cnx.{encoder}.blk", "block_count", _biased("dw ffn_up ffn_down") + _weights("norm ffn_norm ls1 ls2")
            )
            for encoder in (0, 1)
        ),
    ),
    "moshi": _audio("mm.a.code_embd.weight", output_axis=0, blocks="extended"),
    "qwen3tts_spkenc": _audio("mm.a.fc.weight", output_axis=2, blocks="none"),
    "pockettts_spkenc": _audio("a.speaker_proj.weight", blocks="extended"),
    "zonos3_spkenc": _audio("a.spk.proj.weight", blocks="none"),
    "voxcpm2_spkenc": _audio(None, blocks="extended"),
    "fish_s2_spkenc": _audio(_CODES, output_axis=0, blocks="extended"),
    "chatterbox_spkenc": _audio("a.cenc.spkr_enc.weight", blocks="none"),
}

_FROM_CODES = _generation(_CODES, output_axis=0, blocks="extended")
_VOCODER = _generation(None, blocks="none")
_SAMPLING = ("sampling.temp", "sampling.top_k", "sampling.penalty_repeat", "sampling.penalty_last_n")

_GENERATORS = {
    **dict.fromkeys(("qwen3tts_gen", "moshi_gen", "drama3_gen", "zonos3_gen"), _FROM_CODES),
    **dict.fromkeys(("minimax_music3_gen", "fish_s2_gen"), _FROM_CODES),
    **dict.fromkeys(("soprano", "kokoro", "tiny_voca"), _VOCODER),
    "lfm3a_gen": replace(_FROM_CODES, optional_keys=_SAMPLING),
    "chatterbox": replace(_FROM_CODES, blocks="none"),
    "pockettts_gen": _generation("a.gen.input_linear.weight", blocks="none"),
    "yue2_gen": _generation("a.gen.nar.inp.weight", blocks="none"),
    "voxcpm2_gen": _generation("a.gen.enc_to_lm.weight", blocks="extended"),
}

PROJECTOR_TYPES: dict[str, ProjectorType] = _OF_IMAGES | _OF_SOUND | _GENERATORS

# One name for both encoders of Qwen2.5-Omni.
ALIASES = {("qwen2.5o", VISION): "qwen2.5vl_merger", ("qwen2.5o", AUDIO): "qwen2a"}
