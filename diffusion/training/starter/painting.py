"""Shapes and shading for the scenes. Points are (x, y) rows, with y pointing down."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.floating]
Bytes = NDArray[np.uint8]

SIZE = 128
FINE = 4
"""Shapes are drawn this many times larger, then shrunk, for smooth edges."""

_LIGHT = np.array([-0.48, -0.62, 0.62], np.float32)
_HALFWAY = np.array([-0.3, -0.4, 0.866], np.float32)


def rgb(code: str) -> Array:
    return np.frombuffer(bytes.fromhex(code), np.uint8) / np.float32(255)


def ellipse(x: float, y: float, width: float, height: float, turn: float = 0) -> Array:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    centred = np.stack([width * np.cos(angles), height * np.sin(angles)], 1)
    return np.asarray(np.add(turned(centred, turn), (x, y)))


def polar(radii: Array) -> Array:
    """The outline with these radii at even angles, clockwise from the top."""
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], 1)


def turned(points: Array, angle: float) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(points @ [[cos, sin], [-sin, cos]])


def rounded(corners: ArrayLike, cut: float = 0.25) -> Array:
    """Chaikin's corner cutting. A small first `cut` keeps the sides straight."""
    points = np.asarray(corners, float)
    for share in (cut, 0.25, 0.25) if cut > 0.2 else (cut, cut * 1.5):
        step = np.roll(points, -1, 0) - points
        points = np.stack([points + share * step, points + (1 - share) * step], 1).reshape(-1, 2)
    return points


def mirrored(right_half: ArrayLike) -> Array:
    points = np.asarray(right_half, float)
    return np.concatenate([points, points[::-1] * (-1, 1)])


def box(left: float, top: float, right: float, bottom: float) -> Array:
    return rounded([(left, top), (right, top), (right, bottom), (left, bottom)], 0.06)


def stencil(*outlines: Array) -> Bytes:
    """The union of outlines given in pixels, at the fine size."""
    fine = np.zeros((SIZE * FINE, SIZE * FINE), np.uint8)
    for outline in outlines:
        cv2.fillPoly(fine, [np.rint(outline * FINE).astype(np.int32)], (255,))
    return fine


def coverage(fine: Bytes) -> Array:
    """How much of each pixel a stencil covers."""
    small = cv2.resize(fine, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return small.astype(np.float32) / 255


def blurred(field: Array, sigma: float) -> Array:
    return np.asarray(cv2.GaussianBlur(field, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE))


def paint(picture: Array, colour: Array, cover: Array) -> None:
    """Lay a colour or a picture over `picture`, in place."""
    rows = np.flatnonzero(cover.any(1))
    if len(rows):
        band = slice(rows[0], rows[-1] + 1)
        colour = np.broadcast_to(colour, picture.shape)[band]
        picture[band] += (colour - picture[band]) * cover[band, :, None]


def tones(colour: Array) -> tuple[Array, Array]:
    """A colour in cool shadow, and in full light."""
    return 0.52 * colour**1.35 + (0.03, 0.02, 0.09), np.minimum(1.08 * colour + 0.07, 1)


def shaded(colour: Array, cover: Array, bulge: float, gloss: float, ambience: Array) -> Array:
    """Light a flat shape as if it were inflated: blurring it gives a height without creases."""
    radius = max(float(np.sqrt(cover.sum() / np.pi)), 2)
    height = radius * bulge * (1.5 * blurred(cover, radius / 2.6) + 0.2 * blurred(cover, 2))
    down, across = np.gradient(height)
    normals = np.stack([-across, -down, np.ones_like(height)], -1)
    normals /= np.sqrt(1 + across**2 + down**2)[..., None]
    lit = np.clip(0.35 + 0.72 * normals @ _LIGHT, 0, 1)
    shine = gloss * np.clip(normals @ _HALFWAY, 0, 1) ** 48
    bounce = 0.3 * np.clip(normals[..., 0] * 0.6 + normals[..., 1] * 0.7, 0, 1) ** 3
    shadow, light = tones(colour)
    surface = (shadow + (light - shadow) * lit[..., None]).astype(np.float32)
    paint(surface, ambience, bounce)
    paint(surface, rgb("fffdf5"), shine)
    return surface
