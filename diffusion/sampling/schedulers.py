"""A scheduler picks the falling sigmas that a sampler visits, ending at zero.

Arithmetic is in float32, for the reason given in `levels`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

from diffusion.errors import DiffusionError
from diffusion.sampling.levels import EdmLevels, NoiseLevels
from diffusion.sampling.uvit import dpm_solver_schedule

Sigmas = tuple[float, ...]
Scheduler = Callable[[NoiseLevels, int], Sigmas]

_FLOAT32_LOG = math.log(torch.finfo(torch.float32).max)

# fmt: off
ALIGNED_LEVELS = {
    "SD1": (14.6146412, 6.4745761, 3.8636746, 2.6946152, 1.8841921, 1.3943805, 0.96425839,
            0.65236860, 0.39774563, 0.15152327, 0.029167158),
    "SDXL": (14.6146412, 6.3184485, 3.7681790, 2.1811481, 1.3405245, 0.86207211, 0.55506933,
             0.37985407, 0.23323641, 0.11141882, 0.029167158),
}
# fmt: on


def normal(levels: NoiseLevels, steps: int) -> Sigmas:
    """Even in time, from the highest level to the lowest."""
    return (*_even_in_time(levels, steps), 0.0)


def sgm_uniform(levels: NoiseLevels, steps: int) -> Sigmas:
    """Even in time, stopping one interval short of the lowest level."""
    return (*_even_in_time(levels, steps + 1)[:-1], 0.0)


def simple(levels: NoiseLevels, steps: int) -> Sigmas:
    """Evenly spaced trained levels, counted from the highest."""
    stride = len(levels.table) / steps
    return _trained(levels, (-1 - int(step * stride) for step in range(steps)))


def ddim_uniform(levels: NoiseLevels, steps: int) -> Sigmas:
    """Whole strides from timestep 1, so often a step more than asked."""
    count = len(levels.table)
    return _trained(levels, reversed(range(1, count, max(count // steps, 1))))


def ddim_original(levels: NoiseLevels, steps: int) -> Sigmas:
    """As `ddim_uniform`, but a stride that ends just past the highest level counts."""
    count = len(levels.table)
    strides = reversed(range(1, count + 1, max(count // steps, 1)))
    return _trained(levels, dict.fromkeys(min(index, count - 1) for index in strides))


def beta(levels: NoiseLevels, steps: int, alpha: float = 0.6, beta: float = 0.6) -> Sigmas:
    """Quantiles of a beta distribution, dense at both ends (Lee et al., 2024)."""
    from scipy.special import betaincinv  # slow to import

    shares = betaincinv(alpha, beta, [1 - step / steps for step in range(steps)])
    indices = (round(share * (len(levels.table) - 1)) for share in shares)
    return _trained(levels, (index for index, _ in groupby(indices)))


def turbo(levels: NoiseLevels, steps: int, denoise: float = 1.0) -> Sigmas:
    """The first few of the ten levels that SD Turbo was distilled on."""
    if isinstance(levels, EdmLevels):
        raise DiffusionError("A model of continuous levels has no Turbo steps. Use BasicScheduler.")
    timesteps = range(100 * int(10 * denoise) - 1, 0, -100)[:steps]
    return (*map(levels.sigma, timesteps), 0.0)


def aligned(family: str, steps: int, denoise: float = 1.0) -> Sigmas:
    """The ten steps of Sabour et al. (2024), stretched in log sigma. `denoise` keeps their end."""
    logs = np.log(ALIGNED_LEVELS[family])
    levels = np.exp(np.interp(np.linspace(0, len(logs) - 1, steps + 1), range(len(logs)), logs))
    return _ended(torch.from_numpy(levels[steps - round(steps * denoise) : -1]).float())


def karras(lowest: float, highest: float, steps: int, rho: float = 7.0) -> Sigmas:
    """Even in sigma^(1/rho) (Karras et al., 2022)."""
    if max(abs(math.log(lowest)), abs(math.log(highest))) / rho > _FLOAT32_LOG:
        raise DiffusionError(f"rho {rho:g} is too small for these sigmas. Raise it.")
    first, last = highest ** (1 / rho), lowest ** (1 / rho)
    return _ended((first + torch.linspace(0, 1, steps) * (last - first)) ** rho)


def exponential(lowest: float, highest: float, steps: int) -> Sigmas:
    """Even in log sigma."""
    return _ended(torch.linspace(math.log(highest), math.log(lowest), steps).exp())


def kl_optimal(lowest: float, highest: float, steps: int) -> Sigmas:
    """Even in arctan sigma (Sabour et al., 2024)."""
    return _ended(torch.linspace(math.atan(highest), math.atan(lowest), steps).tan())


def _over_whole_range(spacing: Callable[[float, float, int], Sigmas]) -> Scheduler:
    return lambda levels, steps: spacing(levels.sigma_min, levels.sigma_max, steps)


SCHEDULERS: Mapping[str, Scheduler] = MappingProxyType(
    {
        "normal": normal,
        "karras": _over_whole_range(karras),
        "exponential": _over_whole_range(exponential),
        "sgm_uniform": sgm_uniform,
        "simple": simple,
        "ddim_uniform": ddim_uniform,
        "ddim_original": ddim_original,
        "beta": beta,
        "kl_optimal": _over_whole_range(kl_optimal),
        "dpm_solver": dpm_solver_schedule,
    }
)


def _even_in_time(levels: NoiseLevels, count: int) -> Sigmas:
    first, last = levels.timestep(levels.sigma_max), levels.timestep(levels.sigma_min)
    return tuple(map(levels.sigma, torch.linspace(first, last, count).tolist()))


def _trained(levels: NoiseLevels, indices: Iterable[int]) -> Sigmas:
    return _ended(levels.table[list(indices)])


def _ended(sigmas: Tensor) -> Sigmas:
    return (*sigmas.tolist(), 0.0)
