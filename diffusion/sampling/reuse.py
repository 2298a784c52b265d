"""Reusing the UNet's deep features between steps, as in DeepCache (Ma et al., 2023)."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from diffusion.networks.unet import UNet
from diffusion.networks.variations import Call, resized_like
from diffusion.runtime.steps import Program, Step, Tensors
from diffusion.sampling.guided_step import GuidedStep


@dataclass(frozen=True)
class ReusingStep(GuidedStep):
    """Given `deep` features it runs the outer blocks alone. Otherwise it returns them too."""

    network: UNet
    depth: int

    def _predict(self, h: Tensor, scalars: Tensor, fixed: Tensors) -> tuple[Tensor, ...]:
        given = fixed[0].get("deep")
        call = Call(h, scalars[:, 0], None if given is None else self.depth)
        variation = self._variation(call, fixed)
        predictions, deep = self.network.split(
            self._input(h, fixed), call.timestep, fixed[1], variation, self.depth, given
        )
        if given is not None:
            return (predictions,)
        deep = resized_like(deep, h)  # A variation may have shrunk it.
        return predictions, deep.movedim(-1, 1).reshape(len(h), -1, *h.shape[1:3]).float()


class Reuser:
    """Runs the steps of a program of `ReusingStep`, one in every `interval` of them whole."""

    def __init__(self, run: Callable[[Step], Tensor], interval: int) -> None:
        self._run, self._interval = run, interval
        self._shallow: Program | None = None
        self._age = 0
        self._timestep = 0.0

    def __call__(self, step: Step) -> Tensor:
        # More noise than last time means another picture, or a sampler that has gone back.
        goes_on = step.scalars[0] <= self._timestep
        self._age, self._timestep = self._age + 1, step.scalars[0]
        if self._shallow and goes_on and self._age < self._interval:
            return self._run(Step(self._shallow, step.x, step.scalars))

        program, result = step.program, self._run(step)
        assert isinstance(program.function, ReusingStep)
        own, *others = program.fixed
        pictures, conditions, _, _, mixtures, _ = own["mix"].shape
        channels = mixtures * step.x.shape[1]
        deep = result[:, channels:].reshape(pictures * conditions, -1, *result.shape[2:])
        deep = deep.movedim(1, -1).to(program.function.dtype).contiguous()
        self._shallow = Program(program.function, program.shape, [own | {"deep": deep}, *others])
        self._age = 0
        return result[:, :channels].contiguous()
