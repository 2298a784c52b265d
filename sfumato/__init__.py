"""The public names for plugins and scripts. Each is imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from diffusion.conditioning import Conditioning as Conditioning
    from diffusion.latent import Latent as Latent
    from diffusion.models import ControlNet as ControlNet
    from diffusion.models import Model as Model
    from diffusion.models import Vae as Vae
    from diffusion.sampling.samplers import Sampler as Sampler
    from diffusion.sampling.solvers import Step as Step
    from diffusion.text.encoder import Clip as Clip
    from graph import Choices as Choices
    from graph import Fact as Fact
    from graph import Facts as Facts
    from graph import File as File
    from graph import Lazy as Lazy
    from graph import Port as Port
    from graph import Range as Range
    from graph import Widget as Widget
    from graph import node as node
    from graph.problems import WorkflowError as WorkflowError
    from nodes.annotators import AnnotatorKind as AnnotatorKind
    from nodes.context import Context as Context
    from nodes.ports import Image as Image
    from nodes.ports import Mask as Mask
    from nodes.ports import Seed as Seed
    from sfumato.runner import JobError as JobError
    from sfumato.runner import Result as Result
    from sfumato.runner import Runner as Runner
    from sfumato.runner import run as run

_NAMES_BY_MODULE = {
    "diffusion.conditioning": ["Conditioning"],
    "diffusion.latent": ["Latent"],
    "diffusion.models": ["ControlNet", "Model", "Vae"],
    "diffusion.sampling.samplers": ["Sampler"],
    "diffusion.sampling.solvers": ["Step"],
    "diffusion.text.encoder": ["Clip"],
    "graph": ["Choices", "Fact", "Facts", "File", "Lazy", "Port", "Range", "Widget", "node"],
    "graph.problems": ["WorkflowError"],
    "nodes.annotators": ["AnnotatorKind"],
    "nodes.context": ["Context"],
    "nodes.ports": ["Image", "Mask", "Seed"],
    "sfumato.runner": ["JobError", "Result", "Runner", "run"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sfumato' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
