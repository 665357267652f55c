"""Where the marks of the HTML report's charts go. The templates draw them."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .display import clip
from .ladders import Row, Table, byte_size

# The plot's area, in the units of the SVG's viewBox.
LEFT, RIGHT, TOP, BOTTOM = 64, 560, 14, 330
# A logarithmic axis has no zero, which is what a copy of the source gets.
_LEAST_DIVERGENCE, _MOST_DIVERGENCE = 1e-6, 1e3
_LINE_HEIGHT, _LONGEST_LABEL = 12, 14
# The relative errors of the palest and the strongest cell: about BF16's, and that of unrelated weights.
PALEST, STRONGEST = 1e-3, 1.0
_IN_A_BLOCK = re.compile(r"(.*?)blk\.([0-9]{1,3})\.(.+)", re.S)
_MOST_KINDS = 100


class Tick(NamedTuple):
    place: float
    label: str


class Point(NamedTuple):
    row: Row
    x: float
    y: float
    label: str
    # Labels stand in a column beside the plot, lower than `y` where another label is in the way.
    label_y: float


@dataclass(frozen=True)
class Scatter:
    measure: str
    points: list[Point]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    # The labels of the members that are not drawn.
    lossless: list[str]


def divergence_by_size(table: Table) -> Scatter | None:
    """None with fewer than two measured members."""
    measured = [(row, row.result.size.bytes, lost) for row in table.rows if row.result.size and (lost := _lost(row))]
    if table.name is None or len(measured) < 2:
        return None
    # The source's own copy is far from all the others on both axes, and would crowd them into a corner.
    lossy = [each for each in measured if each[2] > _LEAST_DIVERGENCE]
    lossless = [_label(table.name, row.file) for row, _, lost in measured if lost <= _LEAST_DIVERGENCE]
    measured, lossless = (lossy, lossless) if len(lossy) > 1 else (measured, [])
    sizes, powers = [size for _, size, _ in measured], [math.log10(lost) for _, _, lost in measured]
    lowest, highest = math.floor(min(powers)), math.floor(max(powers)) + 1
    marks = _round_numbers(min(sizes), max(sizes))

    def x_of(size: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (size - marks[0]) / (marks[-1] - marks[0]), 1)

    def y_of(power: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (power - lowest) / (highest - lowest), 1)

    points, label_y = [], -math.inf
    for row, size, lost in sorted(measured, key=lambda each: -each[2]):
        y = y_of(math.log10(lost))
        label_y = round(max(y, label_y + _LINE_HEIGHT), 1)
        points.append(Point(row, x_of(size), y, _label(table.name, row.file), label_y))
    y_ticks = [Tick(y_of(power), _power_label(power)) for power in range(lowest, highest + 1)]
    measure = "KL divergence" if "KL divergence" in table.headers else "1 - cosine similarity"
    return Scatter(measure, points, [Tick(x_of(mark), byte_size(mark)) for mark in marks], y_ticks, lossless)


def _lost(row: Row) -> float | None:
    if (quality := row.result.quality) is None:
        return None
    lost = quality.kl_divergence if quality.cosine_similarity is None else 1 - quality.cosine_similarity
    return None if lost is None or math.isnan(lost) else min(max(lost, _LEAST_DIVERGENCE), _MOST_DIVERGENCE)


def _round_numbers(least: int, most: int) -> list[int]:
    """Two to seven, evenly spaced, that enclose the range."""
    span = max(most - least, most // 20, 10)
    unit = 10 ** (len(str(span // 5)) - 1)
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span or factor == 10)
    return list(range(least // step * step, most + step + 1, step))


def _power_label(power: int) -> str:
    value = 10.0**power
    return f"{'≤ ' * (value <= _LEAST_DIVERGENCE)}{value:.{max(-power, 0)}f}"


def _label(model: str, file: str) -> str:
    name = re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", file.rpartition("/")[2], flags=re.I)
    return clip(name.removeprefix(model).lstrip("-_. ") or name, _LONGEST_LABEL)


@dataclass(frozen=True)
class Grid:
    blocks: list[int]
    # By the tensor's name within its block, and then by block: its whole name and its error.
    rows: dict[str, dict[int, tuple[str, float]]]
    # The tensors outside the blocks.
    others: dict[str, float]
    # How many are not drawn, since their kinds have no error, or the smallest among too many.
    left_out: int


def errors_by_block(errors: Mapping[str, float]) -> Grid:
    rows: dict[str, dict[int, tuple[str, float]]] = defaultdict(dict)
    others = {}
    for name, error in errors.items():
        if match := _IN_A_BLOCK.fullmatch(name):
            rows[match[1] + match[3].removesuffix(".weight")][int(match[2])] = name, error
        else:
            others[name] = error
    kinds = _worst({kind: max(error for _, error in row.values()) for kind, row in rows.items()})
    drawn, others = {kind: rows[kind] for kind in kinds}, _worst(others)
    left_out = len(errors) - len(others) - sum(map(len, drawn.values()))
    return Grid(sorted({block for row in drawn.values() for block in row}), drawn, others, left_out)


def _worst(errors: Mapping[str, float]) -> dict[str, float]:
    """Those with any error, by name."""
    ranked = sorted((name for name in errors if errors[name]), key=lambda name: -errors[name])
    return {name: errors[name] for name in sorted(ranked[:_MOST_KINDS])}


def shade(error: float) -> str:
    """On a logarithmic scale that is the same for every file."""
    return f"{math.log(min(max(error, PALEST), STRONGEST) / PALEST, STRONGEST / PALEST):.0%}"
