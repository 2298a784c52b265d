"""What a file's shapes cannot tell. We write it as JSON under the metadata key `sfumato`."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from diffusion.errors import ModelFileError
from diffusion.sampling.levels import Prediction
from diffusion.weights.files import WeightsFile

_KEY = "sfumato"
_VERSION = 1


@dataclass(frozen=True)
class Traits:
    """The defaults stand for a published model, of which the family tells the rest."""

    family: str | None = None
    latent_scale: float | None = None
    prediction: Prediction | None = None
    heads: int | None = None
    head_width: int | None = None
    groups: int = 32
    vae_groups: int = 32
    text_heads: list[int] | None = None
    """One for each text encoder, as is `text_quick_gelu`."""
    text_quick_gelu: list[bool] | None = None
    pools_residuals: bool = False

    @classmethod
    def of(cls, file: WeightsFile) -> Self:
        if _KEY not in file.metadata:
            return cls()
        try:
            fields = dict(json.loads(file.metadata[_KEY]))
            if fields.pop("version") == _VERSION:
                return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise ModelFileError(f"{file.name} has damaged metadata. Save it again.") from error
        raise ModelFileError(f"{file.name} was written by a newer Sfumato. Upgrade to load it.")

    def metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps({"version": _VERSION, **asdict(self)})}
