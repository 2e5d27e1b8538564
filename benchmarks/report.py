"""Puts results into docs/speed.md, between its markers, and draws the chart."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Sequence

from benchmarks.races import ROOT, Result

PAGE = ROOT / "docs" / "speed.md"
_LEFT, _ROW, _PER_DOUBLING, _LOWEST, _HIGHEST = 380, 24, 52, -4, 4


def fill(section: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    print("\n".join(lines), end="\n\n", flush=True)
    pattern = rf"(<!-- {section} -->\n).*?(<!-- end -->)"
    text = PAGE.read_text("utf-8")
    filled = re.sub(pattern, lambda m: m[1] + "\n".join([*lines, m[2]]), text, count=1, flags=re.S)
    PAGE.write_text(filled, "utf-8")


def races(results: Sequence[Result]) -> None:
    rows = (
        [
            r.name,
            f"{r.ours.seconds:.3f} s",
            f"{r.ours.megabytes:.0f} MB",
            r.peer,
            f"{r.theirs.seconds:.3f} s",
            f"{r.ratio:.2f}",
        ]
        for r in results
    )
    fill("races", ["Task", "Ours", "Memory", "Peer", "Peer's", "Ratio"], rows)
    PAGE.with_suffix(".svg").write_text(_chart(results), "utf-8")


def _x(ratio: float) -> float:
    doublings = min(max(math.log2(ratio), _LOWEST), _HIGHEST)
    return round(_LEFT + (doublings - _LOWEST) * _PER_DOUBLING, 1)


def _chart(results: Sequence[Result]) -> str:
    width, bottom = _x(2**_HIGHEST) + 30, 50 + _ROW * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="24" font-size="14">Our time as a multiple of the peer\'s. Left is faster.'
        "</text>",
    ]
    for power in range(_LOWEST, _HIGHEST + 1):
        x, label = _x(2**power), f"1/{2**-power}" if power < 0 else 2**power
        parts.append(f'<path d="M{x} 42V{bottom}" stroke="{"#ddd" if power else "#888"}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{label}</text>')
    for index, result in enumerate(results):
        y, (start, stop) = 50 + _ROW * index, sorted((_x(1), _x(result.ratio)))
        colour = "#d95f02" if result.ratio > 1 else "#1b9e77"
        label = html.escape(f"{result.name.replace('`', '')}, against {result.peer}")
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{start}" y="{y}" width="{stop - start:.1f}" height="16" fill="{colour}"/>',
        ]
    return "\n".join([*parts, "</svg>\n"])
