import pytest
import torch

from diffusion.sampling.pacing import STEPS_AHEAD, finished
from diffusion.sampling.solvers import Step


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_steps_are_reported_in_order_and_never_far_behind(device):
    asked = []

    def steps():
        for number in range(8):
            asked.append(number)
            x = torch.full((2, 4, 3, 3), float(number), device=device)
            yield Step(x, -x)

    reported = []
    for number, (_, preview) in enumerate(finished(steps(), previews=True)):
        assert asked[-1] - number <= STEPS_AHEAD
        assert preview.is_cpu
        reported.append(float(preview.mean()))
    assert reported == [-number for number in range(8)]
