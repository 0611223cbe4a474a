"""Bars and curves as SVG."""

import math
from collections.abc import Mapping

COLOURS = ["#0b5cad", "#5ba3e0", "#c8553d", "#e3a23b", "#6a9a58", "#8a8a8a"]
LEFT, SPAN, BAR = 190, 480, 13


def bars(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Every group has the same series. Each is scaled to its own longest bar."""
    parts, top = [], 34
    for index, name in enumerate(next(iter(groups.values()))):
        x, y = 10 + index % 3 * 240, top + index // 3 * 18
        parts.append(f'<rect x="{x}" y="{y}" width="11" height="11" fill="{COLOURS[index]}"/>')
        parts.append(f'<text x="{x + 16}" y="{y + 10}">{name}</text>')
    top += 48
    for label, values in groups.items():
        parts.append(f'<text x="10" y="{top + BAR * len(values) // 2 + 4}">{label}</text>')
        for colour, value in zip(COLOURS, values.values(), strict=False):
            width = SPAN * value / max(values.values())
            parts.append(f'<rect x="{LEFT}" y="{top}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + width + 5:.1f}" y="{top + BAR - 3}" font-size="11">{value:.3f}</text>')
            top += BAR
        top += 14
    return picture(title, parts, top)


def lines(title: str, curves: Mapping[str, Mapping[int, float]]) -> str:
    """Seconds over ranks, both on logarithmic axes."""
    ranks = sorted({count for curve in curves.values() for count in curve})
    times = [seconds for curve in curves.values() for seconds in curve.values()]
    lowest, highest = math.floor(math.log2(min(times))), math.ceil(math.log2(max(times)))

    def place(count: int, seconds: float) -> tuple[float, float]:
        across = math.log(count / ranks[0]) / math.log(ranks[-1] / ranks[0])
        return 70 + 380 * across, 300 - 260 * (math.log2(seconds) - lowest) / (highest - lowest)

    parts = []
    for seconds in (2.0**power for power in range(lowest, highest + 1)):
        y = place(ranks[0], seconds)[1]
        parts.append(f'<path d="M70 {y:.0f}H450" stroke="#ddd"/><text x="10" y="{y + 4:.0f}">{seconds:.3g} s</text>')
    parts += [f'<text x="{place(count, 1)[0] - 30:.0f}" y="322">{count} ranks</text>' for count in ranks]
    for index, (name, curve) in enumerate(curves.items()):
        points = " ".join("{:.1f},{:.1f}".format(*place(*point)) for point in curve.items())
        parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[index]}" stroke-width="2"/>')
        parts.append(f'<text x="470" y="{60 + 18 * index}" fill="{COLOURS[index]}">{name}</text>')
    return picture(title, parts, 335)


def picture(title: str, parts: list[str], height: int) -> str:
    font = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{height}" {font}>'
    heading = f'<text x="10" y="20" font-size="14" font-weight="bold">{title}</text>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', heading, *parts, "</svg>\n"])
