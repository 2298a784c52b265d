"""Each structure of step on the device, against the CPU. Other numbers need no new capture."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from diffusion.control.picture_prompts import ClipVision, IpAdapter
from diffusion.models import SD1
from diffusion.networks.controlnet import Task
from diffusion.runtime.engine import Engine
from diffusion.sampling.guidance import cfg_sides, guided
from nodes.control import apply_control_net
from nodes.model_patches import add_downscale, free_u, limit_guidance, rescale_cfg, reuse_features
from nodes.picture_prompts import apply_ip_adapter
from tests import adapters, tiny
from tests.studio import prompt, random

pytestmark = pytest.mark.gpu

MODEL, NET, ADAPTER = tiny.models().model, tiny.control(), adapters.t2i_adapter()
UNICONTROL = replace(adapters.unicontrol(), task=Task(1, random(1, 16)))
X, HINT, MASK = 6 * random(2, 4, 16, 11) - 3, random(1, 128, 88, 3), random(1, 32, 22)


def controlled(net, model=MODEL, **options):
    return model, apply_control_net(prompt(1), prompt(2), control_net=net, image=HINT, **options)


def patched(model):
    return model, (prompt(1), prompt(2))


def prompted(engine, plus, weight, mask=None):
    adapter = IpAdapter(tiny.recipe(adapters.ip_config(tiny.UNETS[SD1], plus)))
    vision = ClipVision(tiny.recipe(adapters.VISION))
    context = SimpleNamespace(engine=engine)
    return patched(apply_ip_adapter(context, MODEL, adapter, HINT, weight, 0, 1, mask, vision))


CASES = {
    "mask": lambda _, n: controlled(NET, mask=MASK * n),
    "pooled": lambda _, n: controlled(replace(NET, pools_residuals=True), strength=n),
    "t2i": lambda _, n: controlled(ADAPTER, strength=n, mode="control_first", mask=MASK),
    "unicontrol": lambda _, n: controlled(UNICONTROL, strength=n),
    "ip_base": lambda engine, n: prompted(engine, False, n),
    "ip_plus": lambda engine, n: prompted(engine, True, n, MASK),
    "freeu": lambda _, n: patched(free_u(MODEL, b2=1 + n, s2=n)),
    "downscale": lambda _, n: controlled(NET, add_downscale(MODEL), strength=n),
    "bislerp": lambda _, n: controlled(
        ADAPTER, add_downscale(MODEL, 2, 1.5, 0, 1, False, "area", "bislerp"), strength=n
    ),
    "rescale": lambda _, n: patched(rescale_cfg(MODEL, n)),
    "limited": lambda _, n: patched(limit_guidance(MODEL, 0, n)),
    "reuse": lambda _, n: controlled(NET, reuse_features(MODEL, 2, 2), strength=n),
}


@pytest.fixture(scope="module")
def engines():
    with closing(Engine("cuda")) as device, closing(Engine("cpu", "fp32")) as reference:
        yield device, reference


def noises(engine, case, number):
    model, sides = CASES[case](engine, number)
    x = engine.upload(X)
    with guided(engine, model, cfg_sides(*sides, 2.0), X.shape) as denoise:
        steps = [(x - denoise(x, sigma)) / sigma for sigma in (9.0, 6.0, 0.5, 0.3)]
    return engine.download(torch.stack(steps))


@pytest.mark.parametrize("case", CASES)
def test_the_device_agrees_with_the_cpu(engines, case):
    device, reference = engines
    noises(device, case, 0.3)
    captures = device.graphs.captures
    actual, expected = noises(device, case, 0.6), noises(reference, case, 0.6)
    assert (actual - expected).norm() / expected.norm() < 0.02
    assert device.graphs.captures == captures
