"""Loading, making and saving pictures."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import torch

from diffusion.pixels import Array, from_levels, stacked, to_image
from diffusion.resize import mask_batch
from graph import Context, Facts, File, Range, SavedFile, Widget, node
from graph.folders import split_prefix

from .picture_files import encode_png, read_frames
from .ports import BatchSize, Image, Mask, Side
from .sizes import check_given_size, check_size

PictureFile = Annotated[Path, File("input"), "A picture in the input folder."]

_CLOCK = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}


class Picture(NamedTuple):
    image: Image
    mask: Annotated[Mask, "1 where the picture is transparent; 64x64 zeros if it has no alpha."]


@node("LoadImage")
def load_image(context: Context, image: PictureFile) -> Picture:
    """Load a picture, upright. The frames of an animation become a batch."""
    frames = read_frames(image, context.warn)
    return Picture(stacked([to_image(frame[..., :3]) for frame in frames]), _clear_part(frames))


@node("LoadImageMask")
def load_image_mask(
    context: Context,
    image: PictureFile,
    channel: Literal["alpha", "red", "green", "blue"] = "alpha",
) -> Mask:
    """Load one channel of a picture as a mask. With alpha, 1 is where it is transparent."""
    frames = read_frames(image, context.warn)
    if channel == "alpha":
        return _clear_part(frames)[:1]
    index = ("red", "green", "blue").index(channel) % frames[0].shape[2]
    return from_levels(frames[0][None, ..., index])


def _clear_part(frames: list[Array]) -> Mask:
    has_alpha = any(frame.shape[2] == 4 for frame in frames)
    masks = torch.zeros(len(frames), *(frames[0].shape[:2] if has_alpha else (64, 64)))
    for frame, mask in zip(frames, masks, strict=True):
        if frame.shape[2] == 4:
            mask.fill_(1).sub_(from_levels(frame[..., 3]))
    return masks


def check_prefix(filename_prefix: str | Facts) -> dict[str, Facts]:
    """Refuses a bad prefix before the picture is made, and not after."""
    if isinstance(filename_prefix, str):
        split_prefix(filename_prefix)
    return {}


@node("SaveImage", output=True, facts=check_prefix)
def save_image(
    context: Context,
    images: Image,
    filename_prefix: Annotated[
        str,
        Widget("filename"),
        "A `/` makes a subfolder. May hold %node.input%, %width%, %height%, %batch_num% and "
        "%year% to %second%.",
    ] = "Sfumato",
) -> None:
    """Save each picture in the output folder, as a PNG that carries its workflow."""
    context.show("images", write_pictures(context, images, "output", filename_prefix))


@node("PreviewImage", output=True)
def preview_image(context: Context, images: Image) -> None:
    """Show pictures, keeping them only in the temporary folder."""
    context.show("images", write_pictures(context, images, "temp", "preview"))


@node("MaskPreview", output=True)
def preview_mask(context: Context, mask: Mask) -> None:
    """Show masks as grey pictures."""
    preview_image(context, mask_batch(mask))


@node("SaveImageWebsocket", output=True, fingerprint=lambda: uuid.uuid4())
def send_image(context: Context, images: Image) -> None:
    """Send each picture to the job's client as a PNG, and write no file. It is never cached."""
    for png in _encoded(context, images, {}):
        context.send(png)


@node("EmptyImage", facts=check_given_size)
def empty_image(
    width: Side = 512,
    height: Side = 512,
    batch_size: BatchSize = 1,
    color: Annotated[int, Range(0, 0xFFFFFF), Widget("color"), "As 0xRRGGBB."] = 0,
) -> Image:
    """Make pictures of one colour."""
    check_size(batch_size, height, width)
    row = (torch.tensor(list(color.to_bytes(3))) / 255).repeat(width, 1)
    return row.expand(batch_size, height, width, 3).contiguous()


@node("ImageInvert")
def image_invert(image: Image) -> Image:
    """Turn a picture into its negative."""
    return 1 - image


def with_channels(images: Image) -> Image:
    """Packs give grey pictures as [batch, height, width]."""
    return images[..., None] if images.ndim == 3 else images


def fill_prefix(prefix: str, **fields: object) -> str:
    """Fill in `%year%` to `%second%`, and the given fields."""
    now = time.localtime()
    clock = {name: time.strftime(code, now) for name, code in _CLOCK.items()}
    for field, value in {**clock, **fields}.items():
        prefix = prefix.replace(f"%{field}%", str(value))
    return prefix


def write_pictures(context: Context, images: Image, kind: str, prefix: str) -> list[SavedFile]:
    files = []
    for index, png in enumerate(_encoded(context, images, context.metadata)):
        name = fill_prefix(prefix, height=images.shape[1], width=images.shape[2], batch_num=index)
        files.append(context.folders.save(kind, name, ".png", png))
    return files


def _encoded(context: Context, images: Image, text: Mapping[str, str]) -> Iterator[bytes]:
    images = with_channels(images)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or not images.numel():
        raise ValueError(
            f"Expected pictures as [batch, height, width, 1, 3 or 4], not {list(images.shape)}."
        )
    if images.sum().isnan():
        raise ValueError("The picture holds NaN, so it was not saved. Check the nodes before.")
    for index, picture in enumerate(images):
        context.check_cancelled()
        batch = json.dumps({"index": index, "size": len(images)})
        yield encode_png(picture, {**text, "sfumato_batch": batch})
