"""Small SVG charts. Their colours come from the page's style sheet."""

import math
from collections.abc import Mapping, Sequence
from html import escape

Points = Sequence[tuple[float, float]]

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 290, 56, 14, 34, 44


def svg(width: float, height: float, parts: Sequence[str]) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    return f'<svg role="img" {size}>{"".join(parts)}</svg>'


def text(x: float, y: float, content: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{style}">{escape(content)}</text>'


def _ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span the values."""
    low, high = min(values), max(values)
    rough = (high - low or abs(high) or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step)
    return [index * step for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def line_chart(series: Mapping[str, Points], x_label: str, y_label: str) -> str:
    """Lines over shared axes; the y axis includes zero. Points that are not finite are left out."""
    lines = {name: [p for p in points if math.isfinite(p[1])] for name, points in series.items()}
    every = [point for points in lines.values() for point in points] or [(0.0, 0.0)]
    xs, ys = _ticks([x for x, _ in every]), _ticks([0, *(y for _, y in every)])

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - xs[0]) / (xs[-1] - xs[0]), (y - ys[0]) / (ys[-1] - ys[0])
        return round(_LEFT + across * (_WIDTH - _LEFT - _RIGHT), 1), round(
            _TOP + (1 - up) * (_HEIGHT - _TOP - _BOTTOM), 1
        )

    parts = [text(place(x, 0)[0], _HEIGHT - _BOTTOM + 18, f"{x:g}") for x in xs]
    for y in ys:
        level = place(0, y)[1]
        parts.append(f'<path class="grid" d="M{_LEFT} {level}H{_WIDTH - _RIGHT}"/>')
        parts.append(text(_LEFT - 8, level + 4, f"{y:g}", "end"))
    parts += [text((_LEFT + _WIDTH) / 2, _HEIGHT - 6, x_label), text(0, 14, y_label, "start")]
    for index, (name, points) in enumerate(lines.items()):
        spots = [place(*point) for point in points]
        parts.append(f'<g class="series s{index % 5}"><polyline points="{" ".join(f"{x},{y}" for x, y in spots)}"/>')
        for (x, y), point in zip(spots, points, strict=True):
            tip = escape(f"{name}: {point[1]:.4g} at {point[0]:g}")
            parts.append(
                f'<circle cx="{x}" cy="{y}" r="{3 if len(points) < 30 else 1.5}"><title>{tip}</title></circle>'
            )
        parts.append(text(_WIDTH - _RIGHT - 80 * (len(lines) - 1 - index), 14, name, "end") + "</g>")
    return svg(_WIDTH, _HEIGHT, parts)


def bar_chart(values: Mapping[str, float], unit: str) -> str:
    """An upright bar for each name."""
    step, tallest = max(24, 7 * max(map(len, values)) + 6), max(values.values()) or 1
    parts = []
    for index, (name, value) in enumerate(values.items()):
        middle, height = (index + 0.5) * step, 120 * value / tallest
        box = f'x="{middle - 9}" y="{140 - height:.1f}" width="18" height="{height:.1f}"'
        parts.append(f'<rect class="bar" {box}><title>{escape(name)}: {value:.0f} {unit}</title></rect>')
        parts += [text(middle, 135 - height, f"{value:.0f}"), text(middle, 156, name)]
    return svg(step * len(values), 164, parts)
