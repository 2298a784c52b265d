"""Reporting steps that a GPU runs later than the host asks for them."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from diffusion.sampling.solvers import Step

STEPS_AHEAD = 3


def finished(steps: Iterable[Step], previews: bool) -> Iterator[tuple[Step, Tensor | None]]:
    """Each step once it is computed, and its first picture's prediction on the CPU.

    Unchecked, the host would queue a whole job at once: progress would be false and cancelling
    too late. So it waits, but for an older step, and the GPU never runs out of work.
    """
    queued: deque[tuple[Step, Tensor | None, torch.cuda.Event]] = deque()

    def oldest() -> tuple[Step, Tensor | None]:
        step, preview, computed = queued.popleft()
        computed.synchronize()
        return step, preview

    for step in steps:
        x, denoised = step
        preview = denoised[0].to("cpu", non_blocking=x.is_cuda) if previews else None
        if not x.is_cuda:
            yield step, preview
            continue
        queued.append((step, preview, torch.cuda.current_stream(x.device).record_event()))
        if len(queued) > STEPS_AHEAD:
            yield oldest()
    while queued:
        yield oldest()
