"""Draws the README's chart: a bar for each job's speed as a ratio to its peer."""

WIDTH, LEFT, RIGHT, ROW = 760, 270, 150, 30
STYLE = (
    "text{font:14px system-ui,sans-serif;fill:#24292f}rect{fill:#2f74c9}path{stroke:#24292f}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}path{stroke:#e6edf3}}"
)


def draw(bars: list[tuple[str, str, float]]) -> str:
    """An SVG of each job's name, peer and ratio."""
    unit, bottom = (WIDTH - LEFT - RIGHT) / max(ratio for *_, ratio in bars), ROW * len(bars) + 6
    parts = [f"<style>{STYLE}</style>"]
    for row, (name, peer, ratio) in enumerate(bars):
        top, end = 8 + row * ROW, LEFT + max(ratio, 1) * unit + 8
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{ratio * unit:.0f}" height="20"/>',
            f'<text x="{end:.0f}" y="{top + 15}">{ratio:.2g}x {peer}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} 2V{bottom}" stroke-dasharray="4 3"/>',
        f'<text x="{LEFT + unit:.0f}" y="{bottom + 16}" text-anchor="middle">the peer</text>',
    ]
    size = f'width="{WIDTH}" height="{bottom + 24}" viewBox="0 0 {WIDTH} {bottom + 24}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(parts) + "\n</svg>\n"
