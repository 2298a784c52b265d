"""How long to train, and how."""

from dataclasses import dataclass
from typing import Literal

from diffusion.errors import DiffusionError

Decay = Literal["constant", "linear", "rounds"]
OptimizerName = Literal["adamw", "muon"]


@dataclass(frozen=True)
class Plan:
    steps: int = 1000
    batch_size: int = 4
    """Examples in one pass of one process."""
    learning_rate: float = 1e-4
    warmup: int = 0
    """Steps of rising learning rate, but at most a quarter of the run."""
    seconds: float | None = None
    """Ends the run sooner. The learning rate follows whichever limit is nearer."""
    accumulation: int = 1
    """Passes whose gradients are averaged for a step."""
    optimizer: OptimizerName = "adamw"
    decay: Decay = "constant"
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01
    max_gradient: float | None = None
    """The longest gradient allowed."""
    ema: float = 0.0
    """The result is this moving average of the weights. It is shorter early in a run."""
    gradient_checkpointing: bool = False
    capture: bool = True
    """Replays the step as a CUDA graph, where there is a GPU."""
    seed: int = 0
    save_every: int = 1000
    preview_every: int = 300
    """At 0 there are no sample grids."""

    def __post_init__(self) -> None:
        for name in (
            "steps",
            "seconds",
            "batch_size",
            "accumulation",
            "learning_rate",
            "save_every",
        ):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise DiffusionError(f"{name} must be above 0, not {value}.")
        if not 0 <= self.ema < 1:
            raise DiffusionError(f"ema must be at least 0 and below 1, not {self.ema}.")

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps, seconds / self.seconds if self.seconds else 0)

    def rate(self, step: int, progress: float) -> float:
        rate = self.learning_rate * min(1, (step + 1) / max(min(self.warmup, self.steps // 4), 1))
        match self.decay:
            case "constant":
                return rate
            case "linear":  # after holding for the first third
                return rate * min(1, 1.5 * (1 - progress))
            case "rounds":
                return max(rate * 0.9 ** int(10 * progress), min(rate, 1e-6))
