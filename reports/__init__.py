"""Reports, and their renderings."""

from .case_id import CaseId
from .model import (
    BaselineInfo,
    Deviation,
    Finding,
    GateInfo,
    Item,
    Outputs,
    PluginInfo,
    Report,
    Result,
    SelectionInfo,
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
    "CaseId",
    "Deviation",
    "Finding",
    "GateInfo",
    "Item",
    "Outputs",
    "PluginInfo",
    "Report",
    "Result",
    "SelectionInfo",
    "Severity",
    "State",
    "Status",
    "TargetInfo",
    "TensorCounts",
    "TensorHashes",
    "Verdict",
]
