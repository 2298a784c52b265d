"""The annotators by name."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial

from diffusion.annotators import depth, edges, filters, regions
from diffusion.annotators.networks.depth_anything import PATCH
from diffusion.annotators.pictures import Map, Picture
from diffusion.annotators.pose.openpose import openpose
from diffusion.annotators.pose.people import Poses

Kind = Callable[..., Picture | Map | Poses]
"""Takes an RGB picture, then whichever settings it names, and returns a hint of the same size."""

_depth_anything = partial(depth.depth, resolution=518, multiple=PATCH)

KINDS: Mapping[str, Kind] = {
    "canny": edges.canny,
    "hed": edges.hed,
    "scribble": edges.scribble,
    "fake_scribble": edges.fake_scribble,
    "xdog": edges.xdog,
    "sketch": edges.sketch,
    "mlsd": edges.mlsd,
    "lineart": edges.line_art,
    "lineart_coarse": partial(edges.line_art, network=edges.COARSE_LINE_ART),
    "lineart_anime": partial(edges.line_art, network=edges.ANIME_LINE_ART, multiple=256),
    "lineart_standard": edges.standard_line_art,
    "depth": depth.depth,
    "depth_anything": partial(_depth_anything, network=depth.DEPTH_ANYTHING),
    "depth_anything_v2": partial(_depth_anything, network=depth.DEPTH_ANYTHING_V2),
    "normal": depth.normals,
    "normal_unicontrol": partial(depth.normals, threshold=0.1, channels="xyz"),
    "openpose": openpose,
    "segmentation": regions.segmentation,
    "boxes": regions.bounding_boxes,
    "tile": filters.tile,
    "blur": filters.blur,
    "grey": filters.grey,
    "binary": filters.binary,
    "color": filters.color,
    "shuffle": filters.shuffle,
    "inpaint": filters.inpaint,
    "inpaint_black": filters.inpaint_black,
    "outpaint": filters.outpaint,
    "none": filters.unchanged,
}


def settings_of(kind: Kind) -> list[str]:
    return list(inspect.signature(kind).parameters)[1:]


def annotate(picture: Picture, kind: Kind, **settings: object) -> Picture | Map | Poses:
    """Gives a kind the settings that it names. None leaves one at the kind's own default."""
    given = {name: settings.get(name) for name in settings_of(kind)}
    return kind(picture, **{name: value for name, value in given.items() if value is not None})
