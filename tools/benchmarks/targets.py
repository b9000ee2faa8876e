"""Results beside their targets, as a table and as a plot."""

import html
import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    model: str
    step: str
    baseline: str
    # Seconds for a time, which Ballast's speed is judged by, and else bytes.
    ours: float
    theirs: float
    target: float | None
    is_time: bool = True

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.is_time else self.ours / self.theirs

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        is_met = self.ratio >= self.target if self.is_time else self.ratio <= self.target
        return "met" if is_met else "MISSED"

    def format(self, amount: float) -> str:
        return f"{amount * 1e3:,.2f} ms" if self.is_time else f"{amount / 1e6:,.1f} MB"

    def row(self) -> str:
        ratio = f"{self.ratio:.2f} x the speed" if self.is_time else f"{self.ratio:.3f} of it"
        bound = "at least" if self.is_time else "at most"
        target = "none" if self.target is None else f"{bound} {self.target:g}: {self.verdict}"
        amounts = f"{self.format(self.ours)} | {self.baseline}: {self.format(self.theirs)}"
        return f"| {self.model} | {self.step} | {amounts} | {ratio} | {target} |"


TABLE_HEAD = "| Model | Step | Ballast | Beside | Result | Target |\n|---|---|--:|--:|--:|---|"


def plot(results: list[Result], title: str) -> str:
    """An SVG with a dot for each speed and a tick for its target, on a logarithmic axis."""
    times = [result for result in results if result.is_time]
    left, width, top, pitch = 400, 320, 56, 22
    ratios = [1.0] + [each for time in times for each in (time.ratio, time.target) if each]
    low, high = min(ratios) / 1.5, max(ratios) * 1.5
    bottom = top + pitch * len(times)

    def place(ratio: float) -> int:
        return round(left + width * math.log(ratio / low) / math.log(high / low))

    def text(x: int, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 60}" '
        f'height="{bottom + 30}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, title),
        text(10, 38, "Dots: Ballast's speed over the baseline's. Ticks: targets. Red: missed."),
    ]
    for mark in (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000):
        if low <= mark <= high:
            colour = "#777" if mark == 1 else "#ddd"
            parts.append(f'<path d="M{place(mark)} {top - 8}V{bottom}" stroke="{colour}"/>')
            parts.append(text(place(mark), bottom + 16, f"{mark:g}x", "middle"))
    for index, result in enumerate(times):
        x, y = place(result.ratio), top + pitch * index + 6
        colour = "#c0392b" if result.verdict == "MISSED" else "#2166ac"
        parts.append(text(left - 10, y + 4, f"{result.model}: {result.step}", "end"))
        parts.append(f'<path d="M{place(1)} {y}H{x}" stroke="{colour}" stroke-width="2"/>')
        if result.target:
            parts.append(f'<path d="M{place(result.target)} {y - 7}v14" stroke="black"/>')
        parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
        parts.append(text(left + width + 50, y + 4, f"{result.ratio:.2f}x", "end"))
    return "\n".join([*parts, "</svg>\n"])
