"""What FreeControl sees in a guide."""

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.control.freecontrol.basis import Components, FreeControlBasis
from diffusion.control.freecontrol.energy import structure
from diffusion.control.freecontrol.guide import FreeControlGuide
from diffusion.control.freecontrol.probe import check_basis, probing
from diffusion.models import Model
from diffusion.runtime.engine import Engine
from diffusion.sampling.schedulers import ddim_original


def component_pictures(
    engine: Engine,
    model: Model,
    basis: FreeControlBasis,
    guide: FreeControlGuide,
    step: int,
    first: int = 0,
) -> Tensor:
    """Three components as red, green and blue: [pictures x layers, RGB, rows, columns]."""
    check_basis(model, basis)
    sigma = ddim_original(model.levels, basis.steps)[step]
    x = engine.upload(guide.trajectory.at(sigma))
    with probing(engine, model) as probe:
        read = probe.reader([guide.condition], x.shape)
        features = engine.call(read, *probe.network_input(x, sigma))
    means, axes = basis[step]
    chosen = Components(means, axes[:, first : first + 3])
    colours = structure(engine.download(features.keys), chosen)
    colours = functional.pad(colours, (0, 3 - colours.shape[3]))
    return torch.unflatten(colours.transpose(0, 1).flatten(0, 1).mT, 2, features.grid)
