"""The chart of the README."""

from .compare import Comparison, median

_LEFT, _WIDTH, _TOP, _ROW, _BAR = 80, 420, 44, 44, 16
_SIDES = (("graft", "#1a7f5a"), ("Lance", "#9aa0a6"))


def svg(comparisons: list[Comparison]) -> str:
    """Draw a pair of bars for each workload. Each pair has its own scale, which the slower side fills."""
    height = _TOP + _ROW * len(comparisons)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" style="font: 13px sans-serif">',
        f'<rect width="720" height="{height}" fill="white"/>',
        f'<text x="{_LEFT}" y="24" font-weight="bold">Time of one merge; shorter is better</text>',
    ]
    for row, comparison in enumerate(comparisons):
        times, top = [median(comparison.graft).seconds, median(comparison.peer).seconds], _TOP + row * _ROW
        parts.append(f'<text x="{_LEFT - 10}" y="{top + 21}" text-anchor="end">{comparison.name}</text>')
        for side, ((name, colour), seconds) in enumerate(zip(_SIDES, times, strict=True)):
            width, y = _WIDTH * seconds / max(times), top + side * (_BAR + 1)
            label = f"{name} {seconds:.3f} s" + ("" if side else f", {times[1] / seconds:.1f} times as fast")
            parts.append(f'<rect x="{_LEFT}" y="{y}" width="{width:.1f}" height="{_BAR}" fill="{colour}"/>')
            parts.append(f'<text x="{_LEFT + width + 6:.1f}" y="{y + 13}">{label}</text>')
    return "\n".join([*parts, "</svg>\n"])
