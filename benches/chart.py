"""Groups of bars as SVG."""

from collections.abc import Mapping

COLOURS = ["#0b5cad", "#5ba3e0", "#c8553d", "#e3a23b", "#6a9a58", "#8a8a8a"]
LEFT, SPAN, BAR = 190, 480, 13


def bars(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Every group has the same series. Each is scaled to its own longest bar."""
    parts, top = [f'<text x="10" y="20" font-size="14" font-weight="bold">{title}</text>'], 34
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
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{top}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
