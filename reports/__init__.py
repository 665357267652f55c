"""Reports, and their renderings."""

from .model import (
    BaselineInfo,
    Finding,
    Item,
    Report,
    Result,
    Severity,
    State,
    Status,
    TargetInfo,
    TensorCounts,
    TensorHashes,
    Verdict,
)

__all__ = [
    "BaselineInfo",
    "Finding",
    "Item",
    "Report",
    "Result",
    "Severity",
    "State",
    "Status",
    "TargetInfo",
    "TensorCounts",
    "TensorHashes",
    "Verdict",
]
