"""A search for a step length that meets the strong Wolfe conditions.

These are algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization: go further until a
good length is bracketed, and then shrink the bracket. The safeguards have PyTorch's constants.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from reftorch.core.tensor import Tensor

_DECREASE = 1e-4  # c1, for sufficient decrease: loss(t) <= loss(0) + c1 * t * slope(0)
_CURVATURE = 0.9  # c2, for the curvature condition: abs(slope(t)) <= c2 * abs(slope(0))
_MARGIN = 0.1  # the share of a bracket, at either end, in which a trial teaches little
_RESOLUTION = 1e-9  # a bracket in which no parameter moves this far is not worth shrinking


class Point(NamedTuple):
    """The objective at some length along the direction."""

    length: float
    loss: float
    slope: float
    grad: Tensor


class LineSearch:
    """`probe` evaluates the objective at a step length, at most `1 + retries` times."""

    def __init__(self, probe: Callable[[float], Point], start: Point, retries: int) -> None:
        self.probe, self.start, self.retries = probe, start, retries

    def search(self, length: float, reach: float) -> Point:
        """The best point found, trying `length` first. `reach` is `max(abs(direction))`."""
        previous, point, extensions = self.start, self.probe(length), 0
        while self.retries > 0:
            if self._lacks_sufficient_decrease(point) or (
                extensions > 1 and point.loss >= previous.loss
            ):
                return self._zoom(previous, point, reach)
            if self._meets_curvature_condition(point):
                return point
            if point.slope >= 0:
                return self._zoom(previous, point, reach)
            least = point.length + 0.01 * (point.length - previous.length)
            length = _cubic_minimum(previous, point, least, 10 * point.length)
            previous, point, extensions = point, self._retry(length), extensions + 1
        return _by_loss(self.start, point)[0]

    def _zoom(self, a: Point, b: Point, reach: float) -> Point:
        """Narrow the bracket between two points until a length meets both conditions."""
        best, other = _by_loss(a, b)
        was_near_end = False
        while self.retries > 0 and abs(best.length - other.length) * reach >= _RESOLUTION:
            left, right = sorted((best.length, other.length))
            length = _cubic_minimum(best, other, left, right)
            margin = _MARGIN * (right - left)
            is_near_end = min(length - left, right - length) < margin
            if is_near_end and (was_near_end or not left < length < right):
                length, is_near_end = min(max(length, left + margin), right - margin), False
            was_near_end = is_near_end

            point = self._retry(length)
            if self._lacks_sufficient_decrease(point) or point.loss >= best.loss:
                best, other = _by_loss(best, point)
            elif self._meets_curvature_condition(point):
                return point
            elif point.slope * (other.length - best.length) >= 0:
                best, other = point, best
            else:
                best = point
        return best

    def _retry(self, length: float) -> Point:
        self.retries -= 1
        return self.probe(length)

    def _lacks_sufficient_decrease(self, point: Point) -> bool:
        return point.loss > self.start.loss + _DECREASE * point.length * self.start.slope

    def _meets_curvature_condition(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self.start.slope


def _by_loss(a: Point, b: Point) -> tuple[Point, Point]:
    return (a, b) if a.loss <= b.loss else (b, a)


def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """Where the cubic with the losses and slopes of two points is lowest, within bounds."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length)
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        share = (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        share = math.nan
    if math.isnan(share):  # the cubic has no minimum
        return (least + most) / 2
    return min(max(b.length - (b.length - a.length) * share, least), most)
