"""What a run is given, in words that a resumed run must repeat."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass

from diffusion.models import Model, Vae
from diffusion.text.encoder import Clip
from diffusion.weights.files import WeightsFile


def described(given: Mapping[str, object]) -> dict[str, str]:
    """Files count by their names, so that a run can move to another machine."""
    words = {}
    for name, value in given.items():
        match value:
            case Model(recipe=recipe) | Vae(recipe=recipe):
                words[name] = (
                    f"{recipe.source.name} with {len(recipe.patches)} patches, {recipe.config}"
                )
                words[f"set of LoRAs or merges in its {name}"] = _digest(recipe.patches)
            case Clip(encoders=encoders, last_layer=last_layer):
                layer = last_layer or "as usual"
                words[name] = f"{encoders[0].source.name}, last layer {layer}"
                patches = tuple(encoder.patches for encoder in encoders)
                words[f"set of LoRAs or merges in its {name}"] = _digest(patches)
            case _:
                words[name] = str(value)
    return words


def _digest(patches: object) -> str:
    parts = list(_parts(patches))
    return hashlib.blake2b(repr(parts).encode(), digest_size=4).hexdigest() if parts else "none"


def _parts(value: object) -> Iterator[str | float]:
    """The files and the strengths in some patches."""
    if isinstance(value, WeightsFile):
        yield value.name
    elif isinstance(value, int | float):
        yield float(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _parts(item)
    elif is_dataclass(value):
        yield from _parts(
            tuple(getattr(value, f.name) for f in fields(value) if f.name != "config")
        )
