"""The chart: a panel of bars for each figure with a target, on a linear scale from zero."""

from collections.abc import Iterator

from .contenders import CONTENDERS
from .driver import Samples
from .figures import Standing, standings

COLUMNS, WIDTH, ROW, LABEL, BAR, HEAD = 2, 440, 18, 140, 220, 52
COLOURS = {"tasuki": "#c8372d", "floor": "#30363d"}


def _panel(standing: Standing) -> Iterator[str]:
    figure, longest = standing.figure, max(standing.values.values())
    yield f'<text x="16" y="12" font-size="14" font-weight="bold">{figure.title}</text>'
    for row, (name, value) in enumerate(standing.values.items(), 1):
        top, width = row * ROW + 4, max(BAR * value / longest, 1)
        text = f'y="{top + 11}" font-weight="{"bold" if name == "tasuki" else "normal"}"'
        colour = COLOURS.get(name, "#a9b1ba")
        yield f'<text x="{LABEL}" {text} text-anchor="end">{CONTENDERS[name].label}</text>'
        yield f'<rect x="{LABEL + 8}" y="{top}" width="{width:.1f}" height="13" fill="{colour}"/>'
        yield f'<text x="{LABEL + width + 14:.1f}" {text}>{figure.show(value)}</text>'


def draw(samples: Samples) -> str:
    shown = [standing for standing in standings(samples) if standing.figure.times]
    panels, top = [], HEAD
    for start in range(0, len(shown), COLUMNS):
        row = shown[start : start + COLUMNS]
        for column, standing in enumerate(row):
            panels += [f'<g transform="translate({column * WIDTH} {top})">', *_panel(standing), "</g>"]
        top += (max(len(standing.values) for standing in row) + 2) * ROW + 4
    title = "Each framework's own cost, in CPU time unless it says otherwise. Shorter is better."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {COLUMNS * WIDTH} {top}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="16" y="28" font-size="14">{title}</text>',
        *panels,
        "</svg>\n",
    ]
    return "\n".join(lines)
