"""Depth, where white is near, and surface normals."""

import math

import cv2
import numpy as np

from diffusion.annotators.networks import depth_anything
from diffusion.annotators.networks.midas import MidasConfig
from diffusion.annotators.pictures import Map, Picture, at_resolution, fit, to_bytes
from diffusion.annotators.running import Networks, Weights

MIDAS = Weights(("dpt_hybrid-midas-501f0c75.pt",), MidasConfig())
DEPTH_ANYTHING = Weights(
    tuple(f"depth_anything_vit{size}14.pth" for size in "lbs"),
    depth_anything.first_version,
    depth_anything.naming,
)
DEPTH_ANYTHING_V2 = Weights(
    tuple(f"depth_anything_v2_vit{size}.pth" for size in "lbs"),
    depth_anything.second_version,
    depth_anything.naming,
)


def depth(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 384,
    network: Weights = MIDAS,
    multiple: int = 64,
) -> Picture:
    nearness = networks.run(network, at_resolution(picture, resolution, multiple), weights)
    return fit(to_bytes(_stretched(nearness[..., 0]) * 255), picture)


def normals(
    picture: Picture,
    networks: Networks,
    weights: str = "",
    resolution: int = 384,
    threshold: float = 0.4,
    flatness: float = 2 * math.pi,
    channels: str = "zyx",
) -> Picture:
    """From the slopes of MiDaS's depth. Whatever is further than `threshold` faces the camera."""
    nearness = networks.run(MIDAS, at_resolution(picture, resolution), weights)[..., 0]
    near = _stretched(nearness) >= threshold
    axes = {
        "x": cv2.Sobel(nearness, cv2.CV_32F, 1, 0) * near,
        "y": cv2.Sobel(nearness, cv2.CV_32F, 0, 1) * near,
        "z": np.full_like(nearness, flatness),
    }
    length = np.sqrt(sum(axis**2 for axis in axes.values())).clip(1e-12)
    unit = np.stack([axes[name] / length for name in channels], 2)
    return fit(to_bytes(unit * 127.5 + 127.5), picture)


def _stretched(values: Map) -> Map:
    """From 0 to 1. A flat map is all 0."""
    stretched: Map = (values - values.min()) / (np.ptp(values) or 1)
    return stretched
