"""Hints made of lines, which are white on black."""

from functools import partial, reduce

import cv2
import numpy as np
import torch
from torch.nn import functional

from diffusion.annotators.networks.hed import HedConfig
from diffusion.annotators.networks.lineart import AnimeLineArtConfig, LineArtConfig
from diffusion.annotators.networks.mlsd import MlsdConfig
from diffusion.annotators.pictures import (
    Map,
    Picture,
    at_resolution,
    fit,
    fit_drawing,
    gaussian,
    to_bytes,
    white_where,
)
from diffusion.annotators.running import Networks, Weights
from diffusion.weights.files import Shapes
from diffusion.weights.parts import Entry


def _anime_naming(shapes: Shapes) -> dict[str, Entry]:
    """Its filters are large, so they take the picture's layout once instead of at each call."""
    laid_out = partial(torch.Tensor.contiguous, memory_format=torch.channels_last)
    return {
        key.removeprefix("module."): Entry(key, shape, laid_out if len(shape) == 4 else None)
        for key, shape in shapes.items()
    }


HED = Weights(("ControlNetHED.pth",), HedConfig())
MLSD = Weights(("mlsd_large_512_fp32.pth",), MlsdConfig())
LINE_ART = Weights(("sk_model.pth",), LineArtConfig())
COARSE_LINE_ART = Weights(("sk_model2.pth",), LineArtConfig())
ANIME_LINE_ART = Weights(("netG.pth",), AnimeLineArtConfig(), _anime_naming)

MAX_SEGMENTS = 200


def canny(picture: Picture, low_threshold: int = 100, high_threshold: int = 200) -> Picture:
    return cv2.Canny(picture, low_threshold, high_threshold)


def scribble(picture: Picture, threshold: float = 127) -> Picture:
    """The ink of a drawing on white paper."""
    return white_where(reduce(np.minimum, cv2.split(picture)) < threshold)


def xdog(picture: Picture, threshold: float = 32) -> Picture:
    """A scribble from a difference of Gaussians."""
    return white_where(_darkness(picture, 5, 0.5) > threshold // 2)


def hed(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 512,
    safe: bool = False,
) -> Picture:
    edges = networks.run(HED, at_resolution(picture, resolution), weights)[..., 0]
    if safe:  # Three levels, so that no faint copy of the picture hides in the hint.
        edges = np.floor(edges * 3) / 2
    return fit(to_bytes(edges * 255), picture)


def fake_scribble(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 512,
    safe: bool = False,
) -> Picture:
    return thicken(ridges(hed(picture, networks, weights, resolution, safe)))


def sketch(
    picture: Picture, networks: Networks, weights: str = "", resolution: int = 512, seed: int = 0
) -> Picture:
    """UniControl's sketch, which unlike the other line hints is dark on white."""
    threshold = np.random.default_rng(seed).integers(110, 160)
    paper = white_where(hed(picture, networks, weights, resolution) <= threshold)
    return cv2.convertScaleAbs(cv2.GaussianBlur(paper, (3, 3), 0), alpha=1.5, beta=50)


def ridges(edges: Picture) -> Picture:
    """The bright pixels that top their two neighbours in some direction."""
    smooth = gaussian(edges.astype(np.float32), 3)
    diagonal = np.eye(3, dtype=np.uint8)
    lines = (np.ones((1, 3), np.uint8), np.ones((3, 1), np.uint8), diagonal, diagonal[::-1])
    on_top = np.logical_or.reduce([cv2.dilate(smooth, line) == smooth for line in lines])
    return white_where(on_top & (smooth > 127))


def thicken(lines: Picture) -> Picture:
    return white_where(gaussian(lines, 3) > 4)


def mlsd(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 512,
    threshold: float = 0.1,
    min_length: float = 0.1,
) -> Picture:
    """Straight lines."""
    shown = at_resolution(picture, resolution)
    canvas = np.zeros(shown.shape[:2], np.uint8)
    for x1, y1, x2, y2 in segments(networks.run(MLSD, shown, weights), threshold, min_length):
        cv2.line(canvas, (int(x1), int(y1)), (int(x2), int(y2)), (255,))
    return fit_drawing(canvas, picture)


def segments(output: Map, threshold: float, min_length: float) -> Map:
    """Rows of (x1, y1, x2, y2) in the picture, the surest first, from M-LSD's half-size output."""
    heat = torch.from_numpy(output[..., 0]).sigmoid()[None]
    peaks = (heat * (functional.max_pool2d(heat, 3, 1, 1) == heat)).flatten()
    scores, places = (part.numpy() for part in peaks.topk(min(MAX_SEGMENTS, len(peaks))))
    rows, columns = np.divmod(places, output.shape[1])
    offsets = output[rows, columns, 1:5]
    lengths = np.linalg.norm(offsets[:, :2] - offsets[:, 2:], axis=1)
    ends = 2 * (np.stack([columns, rows] * 2, 1) + offsets)
    return np.compress((scores > threshold) & (lengths > min_length), ends, axis=0)


def line_art(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 512,
    network: Weights = LINE_ART,
    multiple: int = 64,
) -> Picture:
    drawing = networks.run(network, at_resolution(picture, resolution, multiple), weights)
    return ~fit(to_bytes(drawing[..., 0] * 255), picture)


def standard_line_art(picture: Picture, sigma: float = 6, threshold: float = 8) -> Picture:
    """Whatever is darker than its surroundings, scaled so that a typical line is mid-grey."""
    darkness = _darkness(picture, sigma, 0)
    lines = darkness[darkness > threshold]
    typical = max(16.0, float(np.median(lines)) if lines.size else 0.0)
    return to_bytes(darkness / typical * 127)


def _darkness(picture: Picture, wide: float, narrow: float) -> Map:
    """How far a narrow blur lies below a wide one, in the channel where that is least."""
    least = np.full(picture.shape[:2], np.inf, np.float32)
    for channel in cv2.split(picture):
        values = channel.astype(np.float32)
        difference = cv2.subtract(gaussian(values, wide), gaussian(values, narrow), values)
        np.minimum(least, difference, out=least)
    return least
