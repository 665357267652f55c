"""What a worker process can be asked to do. Workers import this, so it imports little."""

from array import array
from math import inf
from typing import Any, NamedTuple, Protocol

from .script import Output, Script

# The NMSE allowed for an F32 model where activations or the cache may be rounded to F16. docs/targets.md has the noise.
ROUNDED_TOLERANCE = 1e-4
# Stands for the logit of a token that the head does not cover.
_RULED_OUT = -1e30


class Refused(Exception):
    """The implementation declined, in an orderly way."""


class CannotDo(Exception):
    """The implementation lacks what this step needs."""


class Crashed(Exception):
    """A program that the driver started ended badly. The arguments are its exit code and its last words."""


class QuantizeOptions(NamedTuple):
    """llama-quantize's, with types under their names in capitals."""

    imatrix: str | None = None
    # Regular expressions, each with a type.
    tensor_types: tuple[tuple[str, str], ...] = ()
    token_embedding_type: str | None = None
    output_tensor_type: str | None = None
    # What `imatrix` holds for each weight, as float32 in this machine's order, for a library that cannot read the file.
    activations: tuple[tuple[str, bytes], ...] = ()

    def flags(self) -> list[str]:
        given = [
            ("--imatrix", self.imatrix),
            *(("--tensor-type", f"{pattern}={name}") for pattern, name in self.tensor_types),
            ("--token-embedding-type", self.token_embedding_type),
            ("--output-tensor-type", self.output_tensor_type),
        ]
        return [word for flag, value in given if value for word in (flag, value)]


class LoadOptions(NamedTuple):
    mtp: bool = False
    # Let the CPU backend rearrange quantized weights, as llama.cpp does by default.
    repack: bool = False
    threads: int = 1
    vocabulary_only: bool = False
    # The ggml device that takes every block. None is the CPU.
    device: str | None = None


class Adapters(NamedTuple):
    """LoRA adapters to load into the model."""

    paths: tuple[str, ...] = ()
    # For each sequence, the adapters that it is run with: the index of a path, and a scale.
    in_force: tuple[tuple[tuple[int, float], ...], ...] = ()


class Evaluation(NamedTuple):
    """One way of running a model, on each of several token sequences."""

    sequences: tuple[tuple[int, ...], ...]
    process: str = "decode"
    takes: str = "tokens"
    gives: str = "logits"
    # Run the MTP block rather than the main ones.
    draft: bool = False
    # Whether the main blocks can supply the hidden state for a draft.
    has_trunk: bool = True
    # The path of a model whose context this one needs.
    main_model: str | None = None
    # As in `Run`, worked out for this model.
    feature_width: int = 0
    block_length: int = 0
    state_width: int = 0
    partial_head: bool = False
    adapters: Adapters = Adapters()
    # The number of logits for a position, for a driver that cannot ask the model.
    vocabulary: int = 0

    @property
    def beyond_token_ids(self) -> str | None:
        """Why the model and a list of token ids do not say all there is to say about this evaluation."""
        if self.draft:
            return "MTP logits need the hidden states of the main blocks"
        if self.main_model:
            return "the model needs a main model beside it"
        if self.process == "encode-decode":
            return "the model needs one text for its encoder and one for its decoder"
        if self.takes != "tokens" or self.process not in ("decode", "encode"):
            return "the model is fed features or embeddings, and not token ids alone"
        return None


class Passage(NamedTuple):
    """A chunk of a text, to be run from an empty cache."""

    tokens: tuple[int, ...]
    # The first position whose output is wanted. An encoder takes the tokens up to it, and its decoder the rest.
    first: int
    process: str
    gives: str


def with_finite_floor(logits: bytes) -> bytes:
    return array("f", (_RULED_OUT if logit == -inf else logit for logit in array("f", logits))).tobytes()


class Stage(NamedTuple):
    """The float32 output of a part of a block, at all positions."""

    block: int
    part: str
    # From 1. A block runs more than once in a looped model, and an encoder's and a decoder's share their numbers.
    visit: int
    data: bytes


class Driver(Protocol):
    """Holds at most one loaded model."""

    def survey(self) -> dict[str, Any]:
        """`commit`; and `architectures`, which maps each name to whether it can be saved. Either may be None.

        A runtime adds `devices`, which maps each name to a description.
        """

    def load(self, path: str, options: LoadOptions) -> dict[str, Any]:
        """Load a model in place of the last, and return what its getters say."""

    def save(self, path: str) -> None: ...

    def tokenize(self, texts: list[str]) -> list[tuple[list[int], bytes]]:
        """For each text, its token ids and what they read back as."""

    def ask_vocabulary(self, question: str, requests: list[tuple[Any, ...]]) -> list[Any]:
        """`question` is `token_ids`, `text` or `stop_ids`, and each request holds its arguments."""

    def evaluate(self, evaluation: Evaluation) -> list[bytes]:
        """For each sequence, the float32 outputs of all its positions."""

    def write_outputs(self, passage: Passage, vocabulary: int, path: str) -> None:
        """Write a row of float32 for each position that is wanted. `vocabulary` is as in `Evaluation`."""

    def trace(self, evaluation: Evaluation) -> list[Stage]:
        """What the blocks compute on the first sequence, in the order in which they do."""

    def play(self, script: Script) -> list[Output]:
        """The outputs that the script asks for, in order."""

    def unload(self) -> None: ...

    def quantize(self, source: str, out: str, mix: str, threads: int) -> None:
        """`mix` is one of llama-quantize's names. This and the next three need no loaded model."""

    def quantize_with(self, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None: ...

    def split(self, source: str, prefix: str, max_tensors: int) -> None: ...

    def merge(self, first_shard: str, out: str) -> None: ...


class FileDriver:
    """A base for drivers that can do only some of this."""

    def survey(self) -> dict[str, Any]:
        return {"commit": None, "architectures": None}

    def tokenize(self, texts: list[str]) -> list[tuple[list[int], bytes]]:
        raise CannotDo("the target has no tokenizer")

    def ask_vocabulary(self, question: str, requests: list[tuple[Any, ...]]) -> list[Any]:
        raise CannotDo("the target has no tokenizer")

    def evaluate(self, evaluation: Evaluation) -> list[bytes]:
        raise CannotDo("the target has no runtime")

    def write_outputs(self, passage: Passage, vocabulary: int, path: str) -> None:
        raise CannotDo("the target has no runtime")

    def trace(self, evaluation: Evaluation) -> list[Stage]:
        raise CannotDo("the target has no runtime")

    def play(self, script: Script) -> list[Output]:
        raise CannotDo("the target has no runtime")

    def unload(self) -> None:
        pass

    def quantize(self, source: str, out: str, mix: str, threads: int) -> None:
        raise CannotDo("the target has no quantizer")

    def quantize_with(self, source: str, out: str, mix: str, threads: int, options: QuantizeOptions) -> None:
        raise CannotDo("the target's quantizer takes no options")

    def split(self, source: str, prefix: str, max_tensors: int) -> None:
        raise CannotDo("the target has no splitting tool")

    def merge(self, first_shard: str, out: str) -> None:
        raise CannotDo("the target has no merging tool")
