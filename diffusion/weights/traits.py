"""What a file's shapes cannot tell. We write it as JSON under the metadata key `sfumato`."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeVar

from diffusion.errors import ModelFileError
from diffusion.sampling.levels import ConsistencyLevels, EdmLevels, NoiseLevels, Prediction
from diffusion.weights.files import WeightsFile

_KEY = "sfumato"
_VERSION = 2

Result = TypeVar("Result")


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
    consistency: bool = False
    edm_range: list[float] | None = None
    """The lowest and the highest sigma of a model of continuous levels."""

    @classmethod
    def of(cls, file: WeightsFile) -> Self:
        if _KEY not in file.metadata:
            return cls()
        return read_metadata(file, _KEY, _VERSION, lambda fields: cls(**fields))

    def metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps({"version": _VERSION, **asdict(self)})}

    def with_levels(self, levels: NoiseLevels) -> Self:
        return replace(
            self,
            prediction=levels.prediction,
            consistency=isinstance(levels, ConsistencyLevels),
            edm_range=[levels.lowest, levels.highest] if isinstance(levels, EdmLevels) else None,
        )

    def levels(self, prediction: Prediction, zero_terminal_snr: bool) -> NoiseLevels:
        match self.edm_range:
            case [lowest, highest]:
                return EdmLevels(prediction, zero_terminal_snr, lowest, highest)
        kind = ConsistencyLevels if self.consistency else NoiseLevels
        return kind(prediction, zero_terminal_snr)


def read_metadata(
    file: WeightsFile, key: str, latest: int, build: Callable[[dict[str, Any]], Result]
) -> Result:
    """From the fields of a JSON object of ours, in any version up to the latest."""
    try:
        fields = dict(json.loads(file.metadata[key]))
        if fields.pop("version") <= latest:
            return build(fields)
    except (ValueError, TypeError, KeyError, ZeroDivisionError) as error:
        raise ModelFileError(f"{file.name} has damaged metadata. Save it again.") from error
    raise ModelFileError(f"{file.name} was written by a newer Sfumato. Upgrade to load it.")
