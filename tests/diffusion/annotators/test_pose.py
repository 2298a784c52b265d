"""Decoding, from the maps that ideal networks would give for known people."""

import cv2
import numpy as np
import pytest

from diffusion.annotators.pose import bodies, details
from diffusion.annotators.pose.openpose import BODY, HAND, openpose
from diffusion.annotators.pose.people import LIMBS

FIGURE = np.array([
    (0, 12), (0, 25), (-9, 25), (-12, 40), (-13, 54), (9, 25), (12, 40), (13, 54), (-6, 56),
    (-7, 73), (-7, 90), (6, 56), (7, 73), (7, 90), (-4, 6), (4, 6), (-9, 10), (9, 10),
]) / 100  # fmt: skip
"""In units of the picture's height."""
PEOPLE = [np.add(FIGURE, shift) for shift in ((0.35, 0), (1.1, 0.02))]


def hills(points, shape):
    """A network's cells are 8 pixels wide."""
    y, x = np.mgrid[: shape[0] // 8, : shape[1] // 8] * 8 + 4
    return np.stack([np.exp(-((x - px) ** 2 + (y - py) ** 2) / 98) for px, py in points], 2)


class IdealNetworks:
    def __init__(self, people):
        self.people = people

    def run(self, weights, picture, file=""):
        assert -0.5 <= picture.min() <= picture.max() < 0.5
        if weights is not BODY:
            count = 21 if weights is HAND else 70
            heat = hills([np.multiply((0.25, 0.75), len(picture))] * (count + 1), picture.shape)
            heat[..., 4] = 0
            return heat.astype(np.float32)
        output = np.zeros((len(picture) // 8, picture.shape[1] // 8, 57), np.float32)
        for points in np.multiply(self.people, 184):
            output[..., 38:56] += hills(points, picture.shape)
            for start, end, field in LIMBS:
                along = hills(np.linspace(points[start], points[end]), picture.shape).max(2) > 0.4
                direction = points[end] - points[start]
                output[along, field : field + 2] = direction / np.linalg.norm(direction)
        return output


def rows(numbers):
    return np.reshape(numbers, (-1, 3))


@pytest.mark.parametrize("height", [256, 1000])
def test_two_people_are_told_apart_in_the_pictures_own_pixels(height):
    picture = np.zeros((height, height * 3 // 2, 3), np.uint8)
    hint, people = openpose(picture, IdealNetworks(PEOPLE), resolution=256)
    found = sorted((rows(person["pose_keypoints_2d"]) for person in people), key=lambda r: r[0, 0])
    assert np.abs(np.array(found)[..., :2] / height - PEOPLE).max() < 0.01
    # The middle of the right thigh: limb 7's green, at 60%.
    x, y = (PEOPLE[0][8:10].mean(0) * height).astype(int)
    assert hint[y, x].tolist() == [0, 153, 51]


def test_hands_and_faces_are_placed_within_their_squares():
    picture = np.zeros((256, 384, 3), np.uint8)
    settings = {"resolution": 256, "body": False, "hands": True, "face": True}
    hint, (person,) = openpose(picture, IdealNetworks(PEOPLE[:1]), **settings)
    body = tuple((x, y) for x, y, _ in rows(person["pose_keypoints_2d"]))
    squares = {
        "hand_left": (details.hand_square(body, (5, 6, 7), picture.shape), [0, 0, 255]),
        "hand_right": (details.hand_square(body, (2, 3, 4), picture.shape), [0, 0, 255]),
        "face": (details.face_square(body, picture.shape), [255, 255, 255]),
    }
    for name, ((left, top, side), color) in squares.items():
        points = rows(person[f"{name}_keypoints_2d"])
        assert np.abs(points[0] - (left + side / 4, top + side * 3 / 4, 1)).max() <= 1.5
        assert points[4].tolist() == [0, 0, 0]
        assert hint[int(points[0, 1]), int(points[0, 0])].tolist() == color
    assert not hint[:8, :8].any(), "a missing point must not be drawn in the corner"
    assert not hint[200:].any(), "the legs were not asked for"


def test_the_heaviest_hill_wins_over_the_highest():
    heat = np.zeros((64, 64), np.float32)
    cv2.circle(heat, (44, 44), 9, (0.4,), cv2.FILLED)
    heat[45, 43], heat[9:12, 9:12] = 0.5, 1
    assert details.strongest_point(heat, details.Square(100, 200, 64)) == (143, 245)


def test_smoothing_equals_scipys():
    ndimage = pytest.importorskip("scipy.ndimage")
    heat = np.random.default_rng(0).random((30, 50), np.float32)
    np.testing.assert_allclose(bodies.smooth(heat), ndimage.gaussian_filter(heat, 3), atol=1e-5)
