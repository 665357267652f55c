"""The table of projector types, held against the source of llama.cpp's mtmd."""

import re

import pytest

from gguf_conformance.architectures.projector import AUDIO, FILE_KEYS, GENERATION, VISION, key_type
from gguf_conformance.architectures.projector_types import ALIASES, PROJECTOR_TYPES
from tests.support.mtmd_source import MtmdSource

pytestmark = pytest.mark.slow

each_type = pytest.mark.parametrize(("name", "declared"), PROJECTOR_TYPES.items(), ids=list(PROJECTOR_TYPES))

# The loader reads these for every type, and asks for none of them; some graphs need them.
COMMON = re.compile(r"v\.class_embd|v\.patch_embd\.(bias|weight\.1)|[av]\.(pre_ln|post_ln|position_embd)\..*")
COMMON_IN_BLOCKS = re.compile(r"attn_(q|k|v|qkv)\.(weight|bias)")
# Where the source makes the need depend on the type or another tensor, or asks in a later statement.
CONDITIONAL_KEYS = {
    "deepseekocr": "attention.head_count_kv",
    "granite4_vision": "feature_layer",
    "mimo_audio": "rvq.num_quantizers rvq.codebook_size",
    "fish_s2_spkenc": "clip.gen.audio.projector_type",
}
CONDITIONAL_TENSORS = {
    "mlp": r"mm\.[134]\..*",
    "minicpmv4_7": r"v\.tok_embd_sep",
    "lfm2a": r"mm\.a\.mlp\.[456]\..*",
    "mimo_audio": r"a\.rvq\.codebook\.weight|mm\.a\.code_embd\.weight",
    "gemma4a": r"mm\.a\.input_projection\.weight",
    "parakeet": r"mm\.a\..*",
}


@pytest.fixture(scope="module")
def source(llama_source):
    return MtmdSource(llama_source)


def has_all_tensors_declared(name, declared):
    return declared.modality is not GENERATION and not name.endswith(("_spkenc", "moshi"))


def test_we_know_each_type_that_loads_and_its_modality(source):
    modalities = dict.fromkeys(source.hparams, GENERATION)
    modalities |= dict.fromkeys(source.vision, VISION) | dict.fromkeys(source.audio.keys() & source.hparams, AUDIO)
    assert {name: each.modality for name, each in PROJECTOR_TYPES.items()} == modalities
    # Gemma 3n's audio has a name, and no loader.
    assert set(source.names.values()) - PROJECTOR_TYPES.keys() == {"gemma3na", *(name for name, _ in ALIASES)}
    assert {name for name, each in PROJECTOR_TYPES.items() if each.blocks == "none"} == source.without_blocks


@each_type
def test_keys(source, name, declared):
    prefix, exempt = f"{declared.modality.key_prefix}.", CONDITIONAL_KEYS.get(name, "").split()
    theirs = {key.removeprefix(prefix): each for key, each in source.keys(name).items()}
    theirs = {key: each for key, each in theirs.items() if key not in exempt}
    ours = {*declared.keys, *declared.optional_keys} - set(exempt)
    assert not ours & FILE_KEYS
    assert {key: key_type(key) for key in ours} == {key: label for key, (label, _) in theirs.items()}
    assert [key for key, (_, need) in theirs.items() if need not in (None, key in declared.keys)] == []


@each_type
def test_tensors(source, name, declared):
    if not has_all_tensors_declared(name, declared):
        assert declared.tensors == declared.in_each_block == ()
        return
    exempt = re.compile(CONDITIONAL_TENSORS.get(name, "(?!)"))
    required = {tensor for _, tensor, need in source.loads(name) if need and not exempt.fullmatch(tensor)}
    ours = {each for each in (*declared.tensors, declared.output) if each and not exempt.fullmatch(each)}
    assert {each for each in required if "N" not in each} <= ours

    prefix = f"{declared.modality.tensor_prefix}.blk"
    ours |= {f"{prefix}.0.{each}" for each in declared.in_each_block if not COMMON_IN_BLOCKS.fullmatch(each)}
    ours |= {f"{stack.prefix}.0.{each}" for stack in declared.other_stacks for each in stack.tensors}
    asked_for = re.compile("|".join([COMMON.pattern, *(re.escape(each).replace("N", r"\w+") for each in required)]))
    assert {each for each in ours if not asked_for.fullmatch(each)} == set()


@each_type
def test_output(source, name, declared):
    returned = re.search(r"return (.*);", source.widths[name])[1]
    if "hparams.projection_dim" in returned:
        assert declared.output is None
        return
    variable, quoted, axis = re.search(r'(?:(\w+)|at\("(.*)"\))->ne\[(\d)\]', returned).groups()
    loaded = {each: tensor for each, tensor, _ in source.loads(name)} | {
        "position_embeddings": "a.position_embd.weight"
    }
    assert (declared.output, declared.axis) == (quoted or loaded[variable], int(axis))
    assert ("*" in returned) == (name == "qwen3vl_merger")
