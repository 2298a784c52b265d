"""Turning prompts into conditioning."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from diffusion.conditioning import Conditioning, Framing
from diffusion.text.encoder import Clip, encode, roles
from diffusion.text.prompt import embedding_names
from diffusion.weights.files import WeightsFile
from graph import Facts, Range, node
from graph.folders import FileNameError, Folders

from .context import Context
from .ports import MAX_SIDE, Prompt

Pixels = Annotated[int, Range(0, MAX_SIDE), "In pixels."]

_EMBEDDING_ENDINGS = ("", ".safetensors", ".pt", ".bin")


def find_embeddings(folders: Folders, *prompts: str | None) -> dict[str, WeightsFile]:
    """The file of each `embedding:name` that has one. A name may leave out the file's ending."""
    found = {}
    for name in (name for prompt in prompts for name in embedding_names(prompt or "")):
        for ending in _EMBEDDING_ENDINGS:
            with suppress(FileNameError):
                found[name] = WeightsFile.at(folders.find("embeddings", name + ending))
                break
    return found


def _fingerprint(folders: Folders, *prompts: str | None) -> str:
    if None in prompts:  # A linked prompt is not known yet, and may name any embedding.
        names = folders.names("embeddings")
        return repr([WeightsFile.at(folders.find("embeddings", name)) for name in names])
    return repr(find_embeddings(folders, *prompts))


def _facts(clip: Facts) -> dict[str, Facts]:
    return {"conditioning": clip}


def _encode(context: Context, clip: Clip, prompts: list[str], framing: Framing) -> Conditioning:
    embeddings = find_embeddings(context.folders, *prompts)
    condition = encode(context.engine, clip, prompts, embeddings, context.warn)
    return Conditioning((replace(condition, framing=framing),))


@node("CLIPEncode", facts=_facts, fingerprint=lambda text, folders: _fingerprint(folders, text))
def encode_prompt(context: Context, text: Prompt, clip: Clip) -> Conditioning:
    """Encode a prompt of any length.

    `(word)` stresses a word, `(word:1.3)` gives it a weight, and `embedding:name` inserts a
    textual inversion.
    """
    return _encode(context, clip, [text] * len(clip.encoders), Framing())


@node("CLIPSetLastLayer")
def set_last_layer(
    clip: Clip,
    stop_at_clip_layer: Annotated[int, Range(-24, -1), "-2 is what others call clip skip 2."] = -1,
) -> Clip:
    """Take prompts from an earlier layer of the text encoders."""
    return replace(clip, last_layer=stop_at_clip_layer)


@node(
    "CLIPTextEncodeSDXL",
    facts=_facts,
    fingerprint=lambda text_g, text_l, folders: _fingerprint(folders, text_g, text_l),
)
def encode_for_sdxl(
    context: Context,
    clip: Clip,
    *,
    width: Pixels = 1024,
    height: Pixels = 1024,
    crop_w: Pixels = 0,
    crop_h: Pixels = 0,
    target_width: Pixels = 1024,
    target_height: Pixels = 1024,
    text_g: Prompt,
    text_l: Prompt,
) -> Conditioning:
    """Encode a prompt for each of SDXL's two encoders, with the size and crop to imitate."""
    prompts = [text_l if role.name == "clip_l" else text_g for role in roles(clip.family)]
    framing = Framing((height, width), (crop_h, crop_w), (target_height, target_width))
    return _encode(context, clip, prompts, framing)


@node(
    "CLIPTextEncodeSDXLRefiner",
    facts=_facts,
    fingerprint=lambda text, folders: _fingerprint(folders, text),
)
def encode_for_refiner(
    context: Context,
    *,
    ascore: Annotated[float, Range(0, 1000, 0.01), "The aesthetic score to aim at."] = 6.0,
    width: Pixels = 1024,
    height: Pixels = 1024,
    text: Prompt,
    clip: Clip,
) -> Conditioning:
    """Encode a prompt for the SDXL refiner."""
    framing = Framing((height, width), aesthetic_score=ascore)
    return _encode(context, clip, [text] * len(clip.encoders), framing)
