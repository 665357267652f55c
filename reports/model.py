"""What a command found. docs/reports.md describes the JSON form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .json_format import to_json, to_plain

SCHEMA = 1
NO_BASELINE = "none"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class State(StrEnum):
    NEW = "new"
    KNOWN = "known"
    FIXED = "fixed"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    BLOCKED = "blocked"
    ERROR = "error"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True, kw_only=True)
class Item:
    """One key or tensor that a finding is about. An absent value is None."""

    subject: str
    expected: Any = None
    actual: Any = None
    detail: str | None = None
    expected_sha256: str | None = None
    actual_sha256: str | None = None
    # How it went wrong, where the values do not tell: the signal of a crash, or which parts of a tensor differ.
    kind: str | None = None
    # The size of a measured difference, which may vary with the processor. `actual` then only describes it.
    error: float | None = None
    # The innermost frames of a crash.
    backtrace: tuple[str, ...] | None = None

    @property
    def has_values(self) -> bool:
        return self.expected is not None or self.actual is not None


@dataclass(frozen=True, kw_only=True)
class Finding:
    rule: str
    severity: Severity
    state: State = State.NEW
    message: str
    items: tuple[Item, ...] = ()
    # The baseline entry that makes it known or fixed.
    defect: str | None = None
    # The shipped llama.cpp defect that it is like, where no baseline file names one. It excuses nothing.
    label: str | None = None
    # Set on a known finding at a step that the earlier report's case never reached.
    uncovered: bool | None = None
    # Set by `check` where `repair` has a mend for each item; and with it, where `repair` must be given the same source.
    repairable: bool | None = None
    needs_source: bool | None = None


@dataclass(frozen=True, kw_only=True)
class TensorCounts:
    expected: int
    actual: int
    identical: int


@dataclass(frozen=True, kw_only=True)
class TensorHashes:
    name: str
    expected_sha256: str | None = None
    actual_sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What a target computed from a model, in a form small enough to keep for `--against`."""

    # As in a certificate.
    model_digest: str
    # Each sequence that was fed, with spaces between its ids.
    token_ids: tuple[str, ...]
    # The NMSE that rounding alone can give a model with tensors of these types, in this target.
    tolerance: float
    # What takes its place if the target's rounding may have sent a token to another expert, in all but one sequence.
    rerouted_tolerance: float | None = None
    # A hash of the ids that the probe texts got.
    tokenized: str | None = None
    # By the output's name: its sketch, and those of the blocks' parts in the order in which they ran.
    sketches: Mapping[str, str] = field(default_factory=dict)
    blocks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # For a model with experts, by the output's name: a sketch of each sequence alone, and of some spare ones.
    sequences: Mapping[str, tuple[str, ...]] | None = None


@dataclass(frozen=True, kw_only=True)
class Deviation:
    """How far one of a target's outputs is from that of the reference forward pass."""

    nmse: float
    tolerance: float
    # If it is too far: the NMSE of each block's output, in the order in which they ran.
    blocks: Mapping[str, float] | None = None

    @property
    def first_block(self) -> str | None:
        """An error may start below the tolerance and grow, but one that is also far below the worst is noise."""
        errors = self.blocks or {}
        noise = min(max(self.tolerance / 10, max(errors.values(), default=0.0) / 100), self.tolerance)
        return next((block for block, error in errors.items() if error > noise), None)


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How near a model's outputs are to its source's, on a text. It has the first five figures or the sixth."""

    # The mean over the scored tokens, in nats, and its standard error.
    kl_divergence: float | None = None
    kl_standard_error: float | None = None
    # The share of the scored tokens, from 0 to 1, at which both models put the same token first.
    top1_agreement: float | None = None
    perplexity: float | None = None
    source_perplexity: float | None = None
    # For a model that gives embeddings: the mean over the scored tokens.
    cosine_similarity: float | None = None
    # How many tokens were scored, and the length of the chunks that the text was cut into.
    tokens: int
    chunk_length: int
    # Of the text as UTF-8, with LF line ends and no byte-order mark.
    text_sha256: str


@dataclass(frozen=True, kw_only=True)
class Change:
    """One mend of `repair`, and the finding's item that asked for it."""

    rule: str
    subject: str
    description: str
    # A line for each key, entry or tensor that it changed.
    edits: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Size:
    # Of all its shards, headers included.
    bytes: int
    parameters: int
    # Of the tensor data alone, as llama.cpp prints it.
    bits_per_weight: float


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    status: Status
    reason: str | None = None
    tensors: TensorCounts | None = None
    findings: tuple[Finding, ...] = ()
    # For `resave`: each part of the model that was compared, and whether it came back the same.
    compared: Mapping[str, bool] | None = None
    # The rules that could not run, each with the reason.
    blocked: Mapping[str, str] | None = None
    hashes: tuple[TensorHashes, ...] | None = None
    outputs: Outputs | None = None
    # By the output's name.
    deviations: Mapping[str, Deviation] | None = None
    # For `check` with a source, by the tensor's name: the relative RMSE against the source's weights.
    tensor_errors: Mapping[str, float] | None = None
    # For `check` with a source and a target.
    quality: Quality | None = None
    # For `check` of a model. Quantizations of one model have one `ladder`: the id of the most precise of them.
    size: Size | None = None
    ladder: str | None = None
    # The folder with this case's files.
    kept: str | None = None
    # For `repair`: the mends in their order, which were only tried unless files were written.
    changes: tuple[Change, ...] | None = None
    written: tuple[str, ...] | None = None

    @property
    def is_judged(self) -> bool:
        return self.status in (Status.PASS, Status.FAIL, Status.KNOWN)

    def failing(self, strict: bool) -> list[Finding]:
        """The findings that make the verdict a failure."""
        severities = (Severity.ERROR, Severity.WARNING) if strict else (Severity.ERROR,)
        return [
            finding
            for finding in self.findings
            if (finding.state is State.NEW and finding.severity in severities)
            or (strict and (finding.state is State.FIXED or finding.uncovered))
        ]


def status_of(findings: Iterable[Finding]) -> Status:
    states = {finding.state for finding in findings if finding.severity is Severity.ERROR}
    if State.NEW in states:
        return Status.FAIL
    return Status.KNOWN if State.KNOWN in states else Status.PASS


@dataclass(frozen=True, kw_only=True)
class TargetInfo:
    name: str
    version: str
    commit: str | None = None
    # The suite's own code is under test, so a pass says nothing about llama.cpp.
    self_check: bool = False
    # The argument to `--target` that selects it, if it is not the default. Each machine may have its own.
    given: str | None = field(default=None, compare=False)
    # The ggml device that `--device` chose, and what ggml says that it is. The machines of a matrix may differ in that.
    device: str | None = None
    device_description: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class PluginInfo:
    # A file's name, or an entry point's.
    name: str
    sha256: str
    # The architectures that it declares, and those of them that are also built in.
    architectures: tuple[str, ...]
    replaces: tuple[str, ...] = ()
    # The argument to `--plugin`, unless it is installed.
    given: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class BaselineInfo:
    name: str
    # The reason for each entry that findings refer to.
    defects: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class GateInfo:
    """The arguments to `--against` and `--baseline`."""

    against: str | None = None
    baseline: str | None = None

    @property
    def baseline_file(self) -> str | None:
        return None if self.baseline == NO_BASELINE else self.baseline


@dataclass(frozen=True, kw_only=True)
class SelectionInfo:
    """What a run was asked to cover. All shards of one run have the same."""

    # A hash of the ids of the whole run's cases, in the order in which shards divide them.
    digest: str
    # As they were given, and so empty where the default applied.
    suites: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    quick: bool = False


@dataclass(frozen=True, kw_only=True)
class Report:
    schema: int = SCHEMA
    command: str
    verdict: Verdict
    tool: Mapping[str, str]
    target: TargetInfo | None = None
    # The converter, if one was tested beside the target.
    converter: TargetInfo | None = None
    plugins: tuple[PluginInfo, ...] | None = None
    baseline: BaselineInfo | None = None
    gate: GateInfo | None = None
    # The reason for each shipped defect that a finding is labelled with, the most harmful first.
    labels: Mapping[str, str] | None = None
    selection: SelectionInfo | None = None
    # For `check`: the profile, depth and kind that it was asked for.
    scope: Mapping[str, str] | None = None
    strict: bool = False
    # Each `K/N` that the results cover, if they are not the whole run.
    shards: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    rules: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    results: tuple[Result, ...]

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCOMPLETE: 2}[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = to_plain(self)
        return document

    def to_json(self) -> str:
        return to_json(self)
