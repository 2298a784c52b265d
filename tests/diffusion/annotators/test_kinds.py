"""What surrounds the networks, with ideal ones in their place, and the kinds that need none."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from diffusion.annotators import depth, edges, filters, regions
from diffusion.annotators.kinds import KINDS, annotate
from diffusion.annotators.pictures import at_resolution
from diffusion.annotators.pose.openpose import BODY
from diffusion.errors import DiffusionError
from diffusion.pixels import to_image, to_picture

LEFT, TOP, RIGHT, BOTTOM = 611, 137, 913, 439
NOISE = np.random.default_rng(0).integers(1, 256, (96, 160, 3), np.uint8)


class IdealNetworks:
    """What each network should say of dark things on white."""

    def run(self, weights, picture, file=""):
        dark = 1 - picture[..., 0].astype(np.float32) / 255
        edge = np.hypot(*np.gradient(dark)).clip(0, 1)
        if weights is edges.HED:
            return (cv2.dilate(edge, np.ones((5, 5))) * 4).clip(0, 1)[..., None]
        if weights is edges.MLSD:
            return self.sides(dark)
        if weights is BODY:
            return np.zeros((len(dark) // 8, dark.shape[1] // 8, 57), np.float32)
        if weights is regions.UPERNET:
            return dark.round()[..., None]
        is_drawing = weights in (edges.LINE_ART, edges.COARSE_LINE_ART, edges.ANIME_LINE_ART)
        return (1 - edge if is_drawing else dark * 20)[..., None]

    def sides(self, dark):
        output = np.full((len(dark) // 2, dark.shape[1] // 2, 9), -9, np.float32)
        left, top, width, height = cv2.boundingRect((dark > 0.5).view(np.uint8))
        corners = np.add([(0, 0), (width, 0), (width, height), (0, height)], (left, top))
        for ends in np.stack([corners, np.roll(corners, 1, 0)], 1) / 2 - 0.01:
            x, y = centre = ends.mean(0).astype(int)
            output[y, x, :5] = (9, *(ends - centre).ravel())
        return output


def square(scale=1):
    picture = np.full((600 * scale, 1000 * scale, 3), 255, np.uint8)
    picture[TOP * scale : BOTTOM * scale, LEFT * scale : RIGHT * scale] = 0
    return picture


def sides(hint, read):
    """The four sides' places, read from two cuts through the square. Pixel n spans n to n + 1."""
    hint = np.atleast_3d(hint)[..., 0].astype(float)
    scale = len(hint) / 600
    row, column = hint[int(288 * scale)], hint[:, int(762 * scale)]
    places = []
    for cut, side in ((row, LEFT), (column, TOP), (row, RIGHT), (column, BOTTOM)):
        near = np.arange(int((side - 40) * scale), int((side + 40) * scale))
        places.append(read(near, cut[near]) - side * scale)
    return np.array(places)


def line(places, values):
    return np.average(places + 0.5, weights=np.abs(values - values[0]))


def step(places, values):
    return np.average(places[1:], weights=np.abs(np.diff(values)))


LINES = ["canny", "hed", "fake_scribble", "sketch", "mlsd", "lineart", "lineart_anime"]
STEPS = ["scribble", "binary", "depth", "depth_anything_v2", "segmentation", "blur", "tile"]


@pytest.mark.parametrize(
    ("kind", "read"),
    [(kind, line) for kind in LINES] + [(kind, step) for kind in STEPS],
)
def test_hints_find_a_squares_sides_within_a_pixel(kind, read):
    hint = annotate(square(), KINDS[kind], networks=IdealNetworks())
    assert np.abs(sides(hint, read)).max() <= 1


@pytest.mark.parametrize("kind", ["xdog", "lineart_standard"])
def test_shading_starts_at_a_squares_sides(kind):
    rows, columns = annotate(square(), KINDS[kind]).nonzero()
    found = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert found == (LEFT, TOP, RIGHT, BOTTOM)


@pytest.mark.parametrize(("kind", "read"), [("hed", line), ("depth", step)])
def test_enlarging_a_hint_does_not_shift_it(kind, read):
    hint = annotate(square(4), KINDS[kind], networks=IdealNetworks())
    left, top, right, bottom = sides(hint, read)
    assert abs(left + right) / 2 <= 1 and abs(top + bottom) / 2 <= 1


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(height=st.integers(1, 90), width=st.integers(1, 90), level=st.sampled_from([0, 255, None]))
def test_every_kind_keeps_the_size(kind, height, width, level):
    picture = NOISE[:height, :width].copy() if level is None else np.full((height, width, 3), level)
    hint = annotate(
        picture.astype(np.uint8),
        KINDS[kind],
        networks=IdealNetworks(),
        resolution=32,
        boxes="dog 0 0 9 9",
    )
    image = to_image(hint.hint if kind == "openpose" else hint)
    assert image.shape == (height, width, 3)
    assert image.isfinite().all() and image.max() <= 1


@pytest.mark.parametrize(
    ("size", "resolution", "shown"),
    [((600, 1000), 512, (512, 832)), ((64, 160), 64, (64, 128)), ((64, 224), 64, (64, 256))],
)
def test_networks_see_multiples_of_64_with_halves_to_even(size, resolution, shown):
    assert at_resolution(np.zeros((*size, 3), np.uint8), resolution).shape[:2] == shown


def test_a_sliver_is_refused_before_it_is_enlarged():
    with pytest.raises(DiffusionError, match="Lower the resolution or crop"):
        at_resolution(np.zeros((1, 9000, 3), np.uint8), 512)


def test_all_256_levels_survive_the_trip_from_floats():
    levels = torch.arange(256).view(16, 16, 1)
    assert (to_picture(levels / 255) == levels.numpy()).all()


def test_transparent_parts_become_white():
    assert to_picture(torch.tensor([[[0.0, 0, 1, 0], [0, 0, 1, 1]]])).tolist() == [
        [[255, 255, 255], [0, 0, 255]]
    ]


def test_canny_sees_edges_that_only_colour_shows():
    picture = np.zeros((32, 32, 3), np.uint8)
    picture[:, :16], picture[:, 16:] = (255, 0, 0), (0, 130, 0)
    assert edges.canny(picture)[:, 15:17].any(1).all()


def test_safe_edges_have_three_levels():
    hint = edges.hed(cv2.blur(square(), (30, 30))[:512, -512:], IdealNetworks(), safe=True)
    assert set(np.unique(hint)) <= {0, 127, 255}


def test_normals_lean_with_the_slope_in_each_channel_order():
    ramp = np.broadcast_to(np.arange(0, 256, 4, np.uint8)[:, None], (64, 64, 3)).copy()
    usual = depth.normals(ramp, IdealNetworks(), resolution=64)
    unicontrol = KINDS["normal_unicontrol"](ramp, IdealNetworks(), resolution=64)
    z, y, x = usual[32, 8]
    assert x < 100 and y == 127 and z > 200
    assert unicontrol[32, 8].tolist() == [x, y, z]
    assert usual[32, 50].tolist() == [255, 127, 127]
    assert unicontrol[32, 50, 0] == x


def test_grey_has_unicontrols_weights():
    assert np.abs(filters.grey(NOISE) - NOISE @ [0.2125, 0.7154, 0.0721]).max() <= 0.6


def test_blur_equals_unicontrols_kernel_of_51():
    assert (filters.blur(NOISE) == cv2.GaussianBlur(NOISE, (51, 51), 4)).all()


def test_shuffle_follows_its_seed_and_keeps_the_colours():
    picture = NOISE * np.uint8([1, 0, 1])
    first, again, other = (filters.shuffle(picture, seed) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any() and (first != picture).any()
    assert not first[..., 1].any()


def test_inpainting_marks_only_the_mask_at_any_mask_size():
    mask = np.zeros((48, 80), np.float32)
    mask[10:20, 30:50] = 1
    hole = np.zeros((96, 160), bool)
    hole[20:40, 60:100] = True
    marked, black = filters.inpaint(NOISE, mask), filters.inpaint_black(NOISE, mask)
    assert (marked[hole] == -1).all() and not black[hole].any()
    assert (marked[~hole] * 255 == NOISE[~hole]).all() and (black[~hole] == NOISE[~hole]).all()


def test_without_a_mask_inpaint_and_outpaint_split_at_the_middle_box():
    kept = filters.outpaint(NOISE)
    assert (kept + filters.inpaint_black(NOISE) == NOISE).all()
    assert cv2.boundingRect(kept[..., 0]) == (40, 24, 80, 48)


def test_small_boxes_lie_over_large_ones():
    hint = regions.bounding_boxes(
        NOISE, "\ufeffCar 10, 10, 20, 20\r\n\r\nhot dog: -5 0 50.4 900\r\n"
    )
    assert hint[15, 15].tolist() == [0, 0, 255]
    assert hint[95, 49].tolist() == [0xC0, 0x40, 0x40]
    assert not hint[:, 50:].any()


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ("", "needs 1 to"),
        ("dog 1 2 3", "left, top, right"),
        ("dog 9 9 1 1", "left, top, right"),
        ("dog 0 0 inf nan", "left, top, right"),
        ("dragon 1 2 3 4", "'dragon'.*person, bicycle"),
    ],
)
def test_bad_boxes_are_explained(boxes, message):
    with pytest.raises(DiffusionError, match=message):
        regions.bounding_boxes(NOISE, boxes)


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (200, 170)])
def test_a_wide_blur_matches_scipy(size):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    picture[:, : size[1] // 2] //= 4
    expected = ndimage.gaussian_filter(picture / 1, 20, mode="mirror", radius=125, axes=(0, 1))
    assert np.abs(annotate(picture, KINDS["blur"], sigma=20) - expected).max() < 0.51
