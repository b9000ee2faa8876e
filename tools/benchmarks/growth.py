"""Draws how compile time grows with a program's size, for compile.py."""

import math
from dataclasses import dataclass

COLUMNS = 4
WIDTH, HEIGHT = 150, 110
# A panel's distance from the next, and the first one's from the picture's corner.
ACROSS, DOWN, LEFT, TOP = 210, 165, 55, 80
OURS, THEIRS = "#2166ac", "#c0392b"


@dataclass(frozen=True)
class Panel:
    name: str
    sizes: list[int]
    ours: list[float]
    # The peer's seconds, for the sizes that it finished in time.
    theirs: list[float]


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(panel: Panel, limit: float, low: float, high: float) -> list[str]:
    """Draws with the panel's corner at the origin, and seconds from `low` to `high`."""
    first, last = panel.sizes[0], panel.sizes[-1]

    def x(size: int) -> float:
        return round(WIDTH * math.log(size / first) / math.log(last / first), 1)

    def y(seconds: float) -> float:
        return round(HEIGHT * math.log(high / seconds) / math.log(high / low), 1)

    parts = [text(WIDTH / 2, -8, panel.name)]
    parts += [text(x(size), HEIGHT + 15, f"{size:,}") for size in panel.sizes]
    for mark in (0.1, 1, 10, 100):
        if low <= mark <= high:
            parts.append(f'<path d="M0 {y(mark)}H{WIDTH}" stroke="#ddd"/>')
            parts.append(text(-8, y(mark) + 4, f"{mark:g} s", "end"))
    linear = f"M0 {y(panel.ours[0])}L{WIDTH} {y(panel.ours[0] * last / first)}"
    parts.append(f'<path d="{linear}" stroke="#777" stroke-dasharray="3"/>')
    for times, colour in ((panel.theirs, THEIRS), (panel.ours, OURS)):
        points = [(x(size), y(each)) for size, each in zip(panel.sizes, times, strict=False)]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{a}" cy="{d}" r="3" fill="{colour}"/>' for a, d in points]
    for size in panel.sizes[len(panel.theirs) :][:1]:
        parts.append(f'<path d="M{x(size)} {y(limit) - 8}l5 8h-10z" fill="{THEIRS}"/>')
    return parts


def plot(panels: list[Panel], limit: float) -> str:
    """An SVG with a panel for each program, on logarithmic axes."""
    low = min(min(panel.ours + panel.theirs) for panel in panels) / 1.5
    high = 1.5 * max(limit, *(max(panel.ours[-1], 10 * panel.ours[0]) for panel in panels))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + ACROSS * COLUMNS - 30}" '
        f'height="{TOP + DOWN * math.ceil(len(panels) / COLUMNS) - 25}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, "Processor time to compile, by the program's size", "start"),
        text(
            10,
            38,
            "Blue: Ballast. Red: stock MLIR and LLVM, with a triangle where it was stopped. "
            "Dashes: linear growth.",
            "start",
        ),
    ]
    for number, panel in enumerate(panels):
        row, column = divmod(number, COLUMNS)
        parts.append(f'<g transform="translate({LEFT + ACROSS * column} {TOP + DOWN * row})">')
        parts += [*draw(panel, limit, low, high), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
