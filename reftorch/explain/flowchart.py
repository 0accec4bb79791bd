"""Boxes and arrows, flowing down the page to one last box.

Each box goes in the row just above the highest box that uses it. An arrow that skips rows gets a
narrow lane in each, so that it passes between the boxes. Rows are then placed from the bottom
up, with everything as near as there is room for to what it points at.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from reftorch.explain.canvas import LINE, SMALL, Canvas, Colour, Point, width_of

ACROSS, DOWN = 18, 34  # the gaps between boxes
PADDING, NOTE_LINE = 9, 14
NOTE_INK = "#8a4b00"


class Box(NamedTuple):
    title: str
    lines: Sequence[str]
    notes: Sequence[str]
    colour: Colour
    inputs: Sequence[int]  # the positions of earlier boxes

    @property
    def width(self) -> float:
        widths = [width_of(line) for line in (self.title, *self.lines)]
        return max(widths + [width_of(note, SMALL + 1) for note in self.notes]) + 2 * PADDING

    @property
    def height(self) -> float:
        return (1 + len(self.lines)) * LINE + len(self.notes) * NOTE_LINE + PADDING


class Place(NamedTuple):
    """Where a box is, or else the lane that its arrows take through a row below it."""

    box: int
    row: int  # counted from the bottom


def draw(canvas: Canvas, boxes: Sequence[Box]) -> None:
    rows = _rows(boxes)
    xs = _centres(boxes, rows)
    heights = [0.0] * (max(rows) + 1)
    for box, row in zip(boxes, rows):
        heights[row] = max(heights[row], box.height)
    tops = [sum(heights[row + 1 :]) + DOWN * (max(rows) - row) for row in range(len(heights))]

    for position, (box, row) in enumerate(zip(boxes, rows)):
        x = xs[Place(position, row)]
        sources = sorted(box.inputs, key=lambda source: xs[Place(source, row + 1)])
        for port, source in enumerate(sources, 1):
            points: list[Point] = []
            for passed in range(rows[source], row, -1):
                lane = xs[Place(source, passed)]
                start = tops[passed] + (boxes[source].height if passed == rows[source] else 0)
                points += [(lane, start), (lane, tops[passed] + heights[passed])]
            end = x + box.width * (port / (len(sources) + 1) - 0.5)
            canvas.arrow([*points, (end, tops[row] - 7), (end, tops[row])])
        _draw_box(canvas, box, x, tops[row])


def _draw_box(canvas: Canvas, box: Box, x: float, top: float) -> None:
    canvas.box((x - box.width / 2, top), box.width, box.height, box.colour)
    y = top + PADDING / 2
    for number, line in enumerate([box.title, *box.lines]):
        canvas.text((x, y + LINE / 2), line, is_centred=True, is_bold=number == 0)
        y += LINE
    for note in box.notes:
        canvas.text((x, y + NOTE_LINE / 2), note, is_centred=True, size=SMALL + 1, ink=NOTE_INK)
        y += NOTE_LINE


def _rows(boxes: Sequence[Box]) -> list[int]:
    rows = [0] * len(boxes)
    for position in reversed(range(len(boxes))):
        for source in boxes[position].inputs:
            rows[source] = max(rows[source], rows[position] + 1)
    return rows


class _Run(NamedTuple):
    """Neighbours in a row that touch, and so move as one."""

    centres: dict[Place, float]  # measured from its left edge
    left: float
    width: float
    weight: float


def _centres(boxes: Sequence[Box], rows: Sequence[int]) -> dict[Place, float]:
    below = [Place(len(boxes) - 1, 0)]
    xs, leftmost = {below[0]: 0.0}, -boxes[-1].width / 2
    for row in range(1, max(rows) + 1):
        pulls: dict[Place, list[float]] = {}
        for place in below:
            is_lane = rows[place.box] != place.row
            for source in [place.box] if is_lane else boxes[place.box].inputs:
                pulls.setdefault(Place(source, row), []).append(xs[place])
        below = sorted(pulls, key=lambda place: fmean(pulls[place]))
        runs: list[_Run] = []
        for place in below:
            box, is_lane = boxes[place.box], rows[place.box] != row
            width = ACROSS + (0 if is_lane else box.width)
            weight = 1000 if box.inputs and not is_lane else 1  # so the main path stays straight
            runs.append(_Run({place: width / 2}, fmean(pulls[place]) - width / 2, width, weight))
            while len(runs) > 1 and runs[-2].left + runs[-2].width > runs[-1].left:
                runs[-2:] = [_joined(*runs[-2:])]
        xs |= {place: run.left + x for run in runs for place, x in run.centres.items()}
        leftmost = min(leftmost, runs[0].left + ACROSS / 2)
    return {place: round(x - leftmost, 1) for place, x in xs.items()}


def _joined(a: _Run, b: _Run) -> _Run:
    """Two runs that overlapped, side by side. The lighter one gives way the more."""
    left = fmean([a.left, b.left - a.width], [a.weight, b.weight])
    centres = a.centres | {place: a.width + x for place, x in b.centres.items()}
    return _Run(centres, left, a.width + b.width, a.weight + b.weight)
