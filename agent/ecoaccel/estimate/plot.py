"""The sensitivity of avoided carbon, as four plots on one scale."""

from reportlab.graphics import renderPDF, renderSVG
from reportlab.graphics.charts.lineplots import LinePlot
from reportlab.graphics.shapes import Drawing, Rect, String

from ecoaccel.certificate.pdf.sheet import ACCENT, RULE, WHITE
from ecoaccel.estimate.result import Estimate, Point
from ecoaccel.estimate.text import AXES, heading

_WIDTH, _HEIGHT, _PANEL = 840, 270, 205
_FONT = "Helvetica"


def plot_of(result: Estimate, as_svg: bool) -> bytes:
    drawing, paper = Drawing(_WIDTH, _HEIGHT), Rect(0, 0, _WIDTH, _HEIGHT)
    paper.setProperties({"fillColor": WHITE, "strokeColor": None})
    drawing.add(paper)
    title = f"{heading(result)}: potential avoided kg CO2e, with one input changed at a time"
    drawing.add(String(20, _HEIGHT - 26, title, fontName=_FONT, fontSize=12))
    most = max(point.avoided_kg for points in result.sensitivity.values() for point in points)
    for number, (name, points) in enumerate(result.sensitivity.items()):
        left = 52 + number * _PANEL
        drawing.add(_panel(points, left, max(most * 1.05, 1)))
        drawing.add(String(left + 75, 14, AXES[name], fontName=_FONT, fontSize=10, textAnchor="middle"))
    drawn = renderSVG.drawToString(drawing) if as_svg else renderPDF.drawToString(drawing)
    return drawn.encode() if isinstance(drawn, str) else drawn


def _panel(points: list[Point], left: int, top: float) -> LinePlot:
    plot = LinePlot()
    plot.x, plot.y, plot.width, plot.height = left, 48, 150, 176
    plot.data = [[(point.value, point.avoided_kg) for point in points]]
    plot.lines[0].strokeColor, plot.lines[0].strokeWidth = ACCENT, 1.5
    across, up = plot.xValueAxis, plot.yValueAxis
    across.valueMin, across.valueMax = points[0].value, points[-1].value
    across.valueSteps = [point.value for point in points]
    up.valueMin, up.valueMax, up.visibleGrid, up.gridStrokeColor = 0, top, True, RULE
    for axis in (across, up):
        axis.labelTextFormat, axis.labels.fontName, axis.labels.fontSize = "%g", _FONT, 8
    return plot
