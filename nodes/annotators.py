"""Making control hints from pictures."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from diffusion.annotators.kinds import KINDS, Kind, annotate, settings_of
from diffusion.annotators.pictures import with_short_side
from diffusion.annotators.pose.people import Poses
from diffusion.annotators.running import Networks
from diffusion.errors import DiffusionError
from diffusion.pixels import in_strips, stacked, to_image, to_picture
from graph import Choices, Port, Range, Widget, node
from graph.folders import Folders, relative_name

from .context import Context
from .ports import MAX_SIDE, Image, Mask, Seed, Side

FOLDER = "annotators"

AnnotatorKind = Annotated[Kind, Port("ANNOTATOR_KIND")]
"""A plugin adds a kind with a node that returns one of these."""

Level = Annotated[int, Range(0, 255)]


class Annotation(NamedTuple):
    image: Annotated[Image, "The hint."]
    keypoints: Annotated[
        Sequence[dict[str, object]],
        Port("POSE_KEYPOINT"),
        "openpose: each picture's people, in OpenPose's JSON form and the hint's pixels.",
    ]


def find_weights(folders: Folders, names: Sequence[str]) -> Path:
    """Files may lie in subfolders, as comfyui_controlnet_aux keeps them."""
    present = sorted(folders.names(FOLDER), key=len)
    wanted = [relative_name(name) for name in names]
    matches = (found for name in wanted for found in present if f"/{found}".endswith(f"/{name}"))
    return folders.find(FOLDER, next(matches, wanted[-1]))


def _weights_stamps(folders: Folders) -> object:
    """Any file in the folder may be the one that a network, or a plugin's kind, reads."""
    paths = (folders.find(FOLDER, name) for name in folders.names(FOLDER))
    return [(path, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]


@node("Annotator", category="control", fingerprint=_weights_stamps)
def annotator(
    context: Context,
    image: Image,
    kind: Annotated[str, Choices(lambda: KINDS), "Match it to the ControlNet."] = "canny",
    resolution: Annotated[
        int,
        Range(0, MAX_SIDE, 64),
        "The short side at which a network sees the picture. 0 is the size it was trained for.",
    ] = 0,
    keep_size: Annotated[
        bool,
        "The hint has the picture's size. Off, its short side is `resolution`, as in "
        "comfyui_controlnet_aux: 683x1024 at 1024 becomes 1024x1535.",
    ] = True,
    invert: Annotated[bool, "Swap black and white in the hint."] = False,
    low_threshold: Annotated[Level, "canny: weaker edges are dropped."] = 100,
    high_threshold: Annotated[Level, "canny: stronger edges are kept."] = 200,
    threshold: Annotated[
        float | None,
        Range(0, 255),
        "Left empty: scribble 127, binary 100, xdog 32, lineart_standard 8, mlsd 0.1, normal 0.4.",
    ] = None,
    sigma: Annotated[
        float | None, Range(0, 100), "Blur in pixels. Left empty: blur 4, lineart_standard 6."
    ] = None,
    safe: Annotated[bool, "hed, fake_scribble: reduce the edges to three levels."] = False,
    min_length: Annotated[float, Range(0, 1000), "mlsd: drop shorter lines."] = 0.1,
    flatness: Annotated[
        float | None, Range(0, 100), "normal: higher is flatter. Left empty: 2π."
    ] = None,
    levels: Annotated[int, Range(0, 10), "tile: how many times to halve the detail."] = 3,
    body: Annotated[bool, "openpose: draw bodies."] = True,
    hands: Annotated[bool, "openpose: find and draw hands."] = False,
    face: Annotated[bool, "openpose: find and draw faces."] = False,
    thick_limbs: Annotated[bool, "openpose: as xinsir's SDXL ControlNets expect."] = False,
    seed: Annotated[Seed, "shuffle, sketch: the same seed gives the same hint."] = 0,
    boxes: Annotated[
        str, Widget("multiline"), "boxes: a line for each, such as `dog 10 20 200 300`."
    ] = "",
    weights: Annotated[str, "A file in models/annotators, in place of the kind's usual one."] = "",
    mask: Annotated[Mask | None, "inpaint, outpaint: the part to paint."] = None,
    custom: Annotated[AnnotatorKind | None, "A plugin's kind, in place of `kind`."] = None,
) -> Annotation:
    """Turn a picture into a hint for a ControlNet: edges, depth, poses, regions and more."""
    function = custom or KINDS[kind]
    networks = None
    if "networks" in settings_of(function):
        networks = Networks(context.engine, partial(find_weights, context.folders))
    detect = partial(
        annotate,
        kind=function,
        networks=networks,
        weights=weights.strip(),
        resolution=resolution or None,
        low_threshold=low_threshold,
        high_threshold=high_threshold,
        threshold=threshold,
        sigma=sigma,
        safe=safe,
        min_length=min_length,
        flatness=flatness,
        levels=levels,
        body=body,
        hands=hands,
        face=face,
        thick_limbs=thick_limbs,
        seed=seed,
        boxes=boxes,
    )
    hints, keypoints = [], []
    for index, picture in enumerate(map(to_picture, image)):
        if resolution and not keep_size:
            picture = with_short_side(picture, resolution)
        hint = detect(picture, mask=None if mask is None else mask[index % len(mask)].numpy())
        height, width = picture.shape[:2]
        if isinstance(hint, Poses):
            if not hint.people:
                context.warn(f"Nobody was found in picture {index + 1}, so its hint is blank.")
            keypoints.append(
                {"people": hint.people, "canvas_width": width, "canvas_height": height}
            )
            hint = hint.hint
        if hint.shape[:2] != (height, width):
            raise DiffusionError(
                f"`custom` made a hint of {hint.shape[1]}x{hint.shape[0]} from a picture of "
                f"{width}x{height}. A kind must keep the size."
            )
        hints.append(to_image(hint))
        context.progress(index + 1, len(image))
    if keypoints:
        context.show("keypoints", keypoints)
    batch = stacked(hints)
    if invert:  # Inpainting's holes are negative, and stay holes.
        batch = in_strips(lambda x: x.where(x < 0, 1 - x), batch)
    return Annotation(batch, tuple(keypoints))


@node("PixelPerfectResolution", category="control")
def pixel_perfect_resolution(
    original_image: Image,
    image_gen_width: Side = 512,
    image_gen_height: Side = 512,
    resize_mode: Literal["Just Resize", "Crop and Resize", "Resize and Fill"] = "Just Resize",
) -> int:
    """The `resolution` at which a hint's pixels are as large as the generated picture's."""
    height, width = original_image.shape[1:3]
    scales = (image_gen_height / height, image_gen_width / width)
    return round((min if resize_mode == "Resize and Fill" else max)(scales) * min(height, width))
