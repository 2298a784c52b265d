"""How a model relates noise to time, and what its network predicts.

A noisy latent is `clean + sigma * noise`. Tables are float32 and are searched in float32: a
schedule often lands exactly between two timesteps, where the last bit picks the picture.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Prediction = Literal["eps", "v", "x0"]

TIMESTEPS = 1000


class Scalings(NamedTuple):
    """denoised = c_skip * x + c_out * network(c_in * x)"""

    c_in: float
    c_skip: float
    c_out: float


@dataclass(frozen=True)
class NoiseLevels:
    """Stable Diffusion's 1,000 whole timesteps.

    A model that keeps another kind of time overrides `table`, `timestep` and `sigma`.
    """

    prediction: Prediction = "eps"
    zero_terminal_snr: bool = False

    @property
    def table(self) -> Tensor:
        """The sigmas that the model was trained on, rising, on the CPU."""
        return _trained_levels(self.zero_terminal_snr).sigmas

    @property
    def sigma_min(self) -> float:
        return float(self.table[0])

    @property
    def sigma_max(self) -> float:
        return float(self.table[-1])

    def timestep(self, sigma: float) -> float:
        """What the network receives: the whole timestep nearest in log sigma."""
        return _nearest(_trained_levels(self.zero_terminal_snr).logs, sigma)

    def sigma(self, timestep: float) -> float:
        """The inverse of `timestep`, for fractions too."""
        return _interpolate(_trained_levels(self.zero_terminal_snr).logs, timestep)

    def sigma_at(self, percent: float) -> float:
        """The sigma at a share of the way from pure noise (0) to the picture (1)."""
        if percent <= 0:
            return math.inf
        return 0.0 if percent >= 1 else self._sigma_within(1 - percent)

    def scalings(self, sigma: float) -> Scalings:
        c_in = 1 / math.hypot(sigma, 1)
        match self.prediction:
            case "eps":
                return Scalings(c_in, 1.0, -sigma)
            case "v":
                return Scalings(c_in, c_in**2, -sigma * c_in)
            case "x0":
                return Scalings(c_in, 0.0, 1.0)

    def _sigma_within(self, share: float) -> float:
        return self.sigma(share * (TIMESTEPS - 1))


@dataclass(frozen=True)
class ConsistencyLevels(NoiseLevels):
    """A latent consistency model's: every 20th timestep, and a boundary condition."""

    STRIDE = 20

    @property
    def table(self) -> Tensor:
        return super().table[self.STRIDE - 1 :: self.STRIDE]

    def timestep(self, sigma: float) -> float:
        return (_nearest(self.table.log(), sigma) + 1) * self.STRIDE - 1

    def sigma(self, timestep: float) -> float:
        return _interpolate(self.table.log(), (timestep + 1) / self.STRIDE - 1)

    def scalings(self, sigma: float) -> Scalings:
        c_in, c_skip, c_out = super().scalings(sigma)
        time = 10 * self.timestep(sigma)
        length = math.hypot(time, 0.5)
        predicted, kept = time / length, (0.5 / length) ** 2
        return Scalings(c_in, predicted * c_skip + kept, predicted * c_out)


@dataclass(frozen=True)
class EdmLevels(NoiseLevels):
    """Continuous levels, even in log sigma, with the time of Karras et al. (2022)."""

    lowest: float = 0.002
    highest: float = 120.0

    @property
    def table(self) -> Tensor:
        return torch.linspace(math.log(self.lowest), math.log(self.highest), TIMESTEPS).exp()

    def timestep(self, sigma: float) -> float:
        return math.log(sigma) / 4

    def sigma(self, timestep: float) -> float:
        return math.exp(4 * timestep)

    def _sigma_within(self, share: float) -> float:
        return self.lowest * math.pow(self.highest / self.lowest, share)


class _Table(NamedTuple):
    sigmas: Tensor
    logs: Tensor


@cache
def _trained_levels(zero_terminal_snr: bool) -> _Table:
    roots = torch.linspace(0.00085**0.5, 0.012**0.5, TIMESTEPS, dtype=torch.float64, device="cpu")
    signal = (1 - roots**2).cumprod(0)
    if zero_terminal_snr:  # Lin et al. (2023), stopping just short of an infinite sigma
        amplitude = signal.sqrt()
        first, last = amplitude[0], amplitude[-1]
        signal = ((amplitude - last) * first / (first - last)) ** 2
        signal[-1] = 4.8973451890853435e-08
    sigmas = ((1 - signal) / signal).sqrt()
    return _Table(sigmas.float(), sigmas.log().float())


def _nearest(logs: Tensor, sigma: float) -> float:
    return float((logs - logs.new_tensor(sigma).log()).abs().argmin())


def _interpolate(logs: Tensor, position: float) -> float:
    place = logs.new_tensor(position).clamp(0, len(logs) - 1)
    below, above, share = logs[int(place)], logs[int(place.ceil())], place.frac()
    return float(((1 - share) * below + share * above).exp())
