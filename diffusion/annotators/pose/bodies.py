"""From the body network's maps to people: peaks, then limbs between them, then skeletons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from diffusion.annotators.pictures import Map
from diffusion.annotators.pose.people import BODY_POINTS, LIMBS, SKELETON, Limb, Person

PEAK_THRESHOLD = 0.1
FIELD_THRESHOLD = 0.05
SAMPLES = 10
"""Where a limb's field is read, of which all but one must agree with the limb."""


class Peak(NamedTuple):
    x: int
    y: int
    score: float


@dataclass(eq=False)
class Skeleton:
    parts: dict[int, Peak]
    total: float
    count: int

    def add(self, part: int, peak: Peak, limb_score: float) -> None:
        self.parts[part] = peak
        self.count += 1
        self.total += peak.score + limb_score

    def person(self) -> Person:
        peaks = map(self.parts.get, range(BODY_POINTS))
        return Person(tuple(peak and (peak.x, peak.y) for peak in peaks))


def smooth(heat: Map) -> Map:
    return cv2.GaussianBlur(heat, (25, 25), 3, borderType=cv2.BORDER_REFLECT)


def find_peaks(heat: Map) -> list[Peak]:
    smoothed = smooth(heat)
    neighbours = cv2.dilate(smoothed, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    places = np.argwhere((smoothed > PEAK_THRESHOLD) & (smoothed >= neighbours))
    return [Peak(x, y, float(heat[y, x])) for y, x in places.tolist()]


def find_skeletons(peaks: list[list[Peak]], fields: Map) -> list[Skeleton]:
    """Takes each part's peaks, and the limbs' fields as [channels, height, width]."""
    skeletons: list[Skeleton] = []
    for limb in LIMBS:
        field = fields[limb.field : limb.field + 2]
        for start, end, score in _matches(peaks[limb.start], peaks[limb.end], field):
            _attach(skeletons, limb, start, end, score)
    return [found for found in skeletons if found.count >= 4 and found.total / found.count >= 0.4]


def _matches(
    starts: list[Peak], ends: list[Peak], field: Map
) -> Iterator[tuple[Peak, Peak, float]]:
    """The pairs that the field runs between, the best first, with each peak in one at most."""
    if not starts or not ends:
        return
    a, b = np.broadcast_arrays(np.array(starts)[:, None, :2], np.array(ends)[None, :, :2])
    length = np.linalg.norm(b - a, axis=2).clip(0.001)
    x, y = np.moveaxis(np.linspace(a, b, SAMPLES).round().astype(int), 3, 0)
    agreement = (np.moveaxis(field[:, y, x], 0, 3) * (b - a)).sum(3) / length
    scores = agreement.mean(0) + np.minimum(field.shape[1] / (2 * length) - 1, 0)
    possible = (scores > 0) & ((agreement > FIELD_THRESHOLD).sum(0) >= SAMPLES - 1)
    used_starts, used_ends = set(), set()
    for i, j in np.argwhere(possible)[np.argsort(-scores[possible], kind="stable")].tolist():
        if i not in used_starts and j not in used_ends:
            used_starts.add(i)
            used_ends.add(j)
            yield starts[i], ends[j], float(scores[i, j])


def _attach(skeletons: list[Skeleton], limb: Limb, start: Peak, end: Peak, score: float) -> None:
    owners = [
        skeleton
        for skeleton in skeletons
        if skeleton.parts.get(limb.start) == start or skeleton.parts.get(limb.end) == end
    ]
    match owners:
        case [] if limb in SKELETON:
            total = start.score + end.score + score
            skeletons.append(Skeleton({limb.start: start, limb.end: end}, total, 2))
        case [owner] if owner.parts.get(limb.end) != end:
            owner.add(limb.end, end, score)
        case [first, second, *_] if first.parts.keys().isdisjoint(second.parts):
            first.parts |= second.parts
            first.count += second.count
            first.total += second.total + score
            skeletons.remove(second)
        case [first, _, *_]:
            first.add(limb.end, end, score)
