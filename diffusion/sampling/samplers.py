"""A sampler is a solver, with what it asks of the schedule and of the noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

from diffusion.errors import DiffusionError
from diffusion.sampling import cfg_pp, solvers, uvit
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.noise import NoiseKind
from diffusion.sampling.schedulers import Scheduler, Sigmas

MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Sampler:
    solve: solvers.Solver
    noise: NoiseKind = "white"
    skips_lowest_level: bool = False
    """Its schedule is made for one more step, and the last level above zero is dropped."""
    own_mask_noise: bool = False
    """The kept part of a masked latent is noised from the next seed, not with the first noise."""
    unit_start: bool = False
    """An empty latent starts from noise of the network's unit variance, whatever the level."""
    climbs: bool = False
    """It also follows rising sigmas, from a picture back to its noise."""
    sees_negative: bool = False
    """Its denoiser gives the negative side's prediction too, as further channels."""


def schedule(
    scheduler: Scheduler,
    levels: NoiseLevels,
    steps: int,
    denoise: float = 1.0,
    skip_lowest_level: bool = False,
) -> Sigmas:
    """All `steps` run even when `denoise` is under 1: they are the end of a longer schedule."""
    if denoise <= 0:
        return ()
    partly = denoise <= 0.9999
    if steps / denoise > MOST_LEVELS:
        raise DiffusionError(
            f"{steps} steps at denoise {denoise:g} are the end of a schedule of more than "
            f"{MOST_LEVELS:,} steps. Raise denoise or use fewer steps."
        )
    sigmas = scheduler(levels, (int(steps / denoise) if partly else steps) + skip_lowest_level)
    if skip_lowest_level:
        sigmas = (*sigmas[:-2], sigmas[-1])
    return sigmas[-(steps + 1) :] if partly else sigmas


def _brownian(name: str, solve: solvers.Solver) -> dict[str, Sampler]:
    sampler = Sampler(solve, noise="brownian")
    return {name: sampler, f"{name}_gpu": replace(sampler, noise="brownian on device")}


_stochastic_multistep = partial(solvers.dpmpp_multistep, eta=1.0)

SAMPLERS: Mapping[str, Sampler] = MappingProxyType(
    {
        "euler": Sampler(solvers.euler, climbs=True),
        "euler_cfg_pp": Sampler(cfg_pp.euler, sees_negative=True),
        "euler_ancestral": Sampler(partial(solvers.euler, eta=1.0)),
        "euler_ancestral_cfg_pp": Sampler(partial(cfg_pp.euler, eta=1.0), sees_negative=True),
        "heun": Sampler(solvers.heun, climbs=True),
        "dpm_2": Sampler(solvers.dpm_2, skips_lowest_level=True, climbs=True),
        "dpm_2_ancestral": Sampler(partial(solvers.dpm_2, eta=1.0), skips_lowest_level=True),
        "lms": Sampler(solvers.lms, climbs=True),
        "dpmpp_2s_ancestral": Sampler(partial(solvers.dpmpp_2s, eta=1.0)),
        **_brownian("dpmpp_sde", solvers.dpmpp_sde),
        "dpmpp_2m": Sampler(solvers.dpmpp_multistep, climbs=True),
        "dpmpp_2m_cfg_pp": Sampler(cfg_pp.dpmpp_2m, sees_negative=True),
        **_brownian("dpmpp_2m_sde", _stochastic_multistep),
        **_brownian("dpmpp_2m_sde_heun", partial(_stochastic_multistep, midpoint=False)),
        **_brownian("dpmpp_3m_sde", partial(_stochastic_multistep, order=3, midpoint=False)),
        "ddpm": Sampler(partial(solvers.euler, eta=1.0)),
        "lcm": Sampler(solvers.lcm),
        "res_multistep": Sampler(solvers.res_multistep),
        "res_multistep_ancestral": Sampler(partial(solvers.res_multistep, eta=1.0)),
        "ddim": Sampler(solvers.euler, own_mask_noise=True, climbs=True),
        "ddim_original": Sampler(solvers.ddim_original, unit_start=True),
        "uni_pc": Sampler(solvers.uni_pc, skips_lowest_level=True),
        "uni_pc_bh2": Sampler(partial(solvers.uni_pc, bh2=True), skips_lowest_level=True),
        "dpm_solver": Sampler(uvit.dpm_solver),
        "dpm_solver_data": Sampler(partial(uvit.dpm_solver, data=True)),
        "euler_maruyama": Sampler(uvit.euler_maruyama),
        "euler_maruyama_ode": Sampler(partial(uvit.euler_maruyama, stochastic=False)),
    }
)
