"""Every fast operation against the plain one in float64. Without a GPU, Triton is interpreted."""

import pytest
import torch
from torch.nn import functional

from diffusion.networks.clip import ClipConfig
from diffusion.recipe import Recipe
from diffusion.runtime.hardware import Hardware
from diffusion.runtime.kernels import onednn
from diffusion.runtime.kernels.banded import enlarging
from diffusion.runtime.kernels.onednn import OneDnnKernels
from diffusion.runtime.kernels.plain import Affine, Kernels, Pending
from diffusion.runtime.loading import export
from diffusion.runtime.resident import Resident
from diffusion.weights.parts import InMemory

PLAIN = Kernels()
TOLERANCES = {torch.float32: 1e-5, torch.float16: 1.5e-3, torch.bfloat16: 1e-2}


class Bench:
    def __init__(self, kernels, device, dtype):
        self.kernels, self.device, self.dtype = kernels, device, dtype
        self.generator = torch.Generator().manual_seed(0)

    def random(self, *shape, scale=1.0, mean=0.0):
        values = torch.randn(shape, generator=self.generator) * scale + mean
        return values.to(self.device, self.dtype)

    def check(self, actual, expected):
        assert actual.shape == expected.shape
        assert actual.dtype == self.dtype
        assert (actual - expected).norm() / expected.norm() < TOLERANCES[self.dtype]


def exact(*tensors):
    return [None if tensor is None else tensor.double() for tensor in tensors]


def keep_comparisons_boolean(monkeypatch):
    """The interpreter gives `flag != 0` the flag's type, and from 3.9 refuses that in a mask."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def differs(self, left, right):
        return TensorHandle(left.data != right.data, tl.int1)

    monkeypatch.setattr(InterpreterBuilder, "create_icmpNE", differs)


@pytest.fixture(
    params=[
        "onednn-float32",
        "onednn-bfloat16",
        "interpreted-float16",
        *(
            pytest.param(name, marks=pytest.mark.gpu)
            for name in ("cuda-float16", "hopper-float16", "hopper-bfloat16")
        ),
    ]
)
def bench(request, monkeypatch):
    kind, type_name = request.param.split("-")
    dtype = getattr(torch, type_name)
    if kind == "onednn":
        kernels = Hardware(torch.device("cpu"), (dtype,)).kernels((dtype,))
        if not isinstance(kernels, OneDnnKernels):
            pytest.skip("oneDNN has no such kernels for this processor")
        return Bench(kernels, "cpu", dtype)
    pytest.importorskip("triton")
    from diffusion.runtime.kernels.cuda import CudaKernels, HopperKernels

    if kind == "interpreted":
        if torch.cuda.is_available():
            pytest.skip("the kernels run on the GPU instead")
        keep_comparisons_boolean(monkeypatch)
        return Bench(HopperKernels(), "cpu", dtype)
    if kind == "hopper" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return Bench(HopperKernels() if kind == "hopper" else CudaKernels(), "cuda", dtype)


@pytest.mark.parametrize(
    ("rows", "height", "width", "channels", "groups"),
    [(2, 5, 3, 40, 4), (1, 19, 23, 60, 2), (2, 33, 9, 16, 4), (1, 1, 1, 9, 3), (1, 34, 31, 80, 1)],
)
@pytest.mark.parametrize("fused", [False, True])
def test_group_norm(bench, rows, height, width, channels, groups, fused):
    x = bench.random(rows, height, width, channels, scale=2, mean=3)
    gain, addend = bench.random(channels), bench.random(channels)
    bias = bench.random(channels) if fused else None
    shift = bench.random(2 * rows, 3 * channels)[::2, channels:-channels] if fused else None
    expected = PLAIN.group_norm(
        Pending(*exact(x, bias)), groups, Affine(*exact(gain, addend), 1e-5), fused, *exact(shift)
    )
    affine = Affine(gain, addend, 1e-5)
    bench.check(bench.kernels.group_norm(Pending(x, bias), groups, affine, fused, shift), expected)


@pytest.mark.parametrize("shifted", [False, True])
def test_group_norm_of_a_large_flat_picture(bench, shifted):
    if bench.device == "cpu" and not isinstance(bench.kernels, OneDnnKernels):
        pytest.skip("too large to interpret")
    x = bench.random(16, scale=0.3, mean=3).repeat(2, 400, 500, 1)
    shift = bench.random(2, 16, scale=0.1) if shifted else None
    gain, addend = bench.random(16), bench.random(16)
    expected = PLAIN.group_norm(
        Pending(x.double()), 4, Affine(*exact(gain, addend), 1e-6), shifted, *exact(shift)
    )
    for kernels, dtype in ((bench.kernels, bench.dtype), (PLAIN, torch.float32)):
        affine = Affine(gain.to(dtype), addend.to(dtype), 1e-6)
        actual = kernels.group_norm(Pending(x.to(dtype)), 4, affine, shifted, shift)
        assert (actual - expected).norm() / expected.norm() < max(TOLERANCES[dtype], 1e-4)


@pytest.mark.parametrize("width", [12, 320, 1280])
@pytest.mark.parametrize("terms", [0, 1, 2])
def test_add_layer_norm(bench, width, terms):
    x, gain, addend = bench.random(2, 7, width, mean=1), bench.random(width), bench.random(width)
    update = [bench.random(2, 7, width), bench.random(width)][:terms]
    expected = PLAIN.add_layer_norm(
        x.double(), Pending(*exact(*update)) if terms else None, Affine(*exact(gain, addend), 1e-5)
    )
    actual = bench.kernels.add_layer_norm(
        x, Pending(*update) if terms else None, Affine(gain, addend, 1e-5)
    )
    for pair in zip(actual, expected, strict=True):
        bench.check(*pair)


@pytest.mark.parametrize("width", [3, 40])
def test_linear_with_residual(bench, width):
    x, residual = bench.random(2, 67, 24), bench.random(2, 67, width)
    weight, bias = bench.random(width, 24), bench.random(width)
    actual = bench.kernels.linear(x, bench.kernels.pack_linear(weight), bias, residual)
    bench.check(actual, PLAIN.linear(*exact(x, weight, bias, residual)))


@pytest.mark.parametrize(("tokens", "depth", "width"), [(3, 12, 20), (150, 72, 88), (1100, 8, 8)])
def test_gated_linear(bench, tokens, depth, width):
    x, bias = bench.random(2, tokens, depth), bench.random(2 * width)
    weight = bench.random(2 * width, depth, scale=3 * depth**-0.5)
    actual = bench.kernels.gated_linear(x, bench.kernels.pack_linear(weight), bias)
    bench.check(actual, PLAIN.gated_linear(*exact(x, weight, bias)))


@pytest.mark.parametrize(("width", "stride", "padding"), [(16, 1, 1), (3, 2, 1), (24, 2, 0)])
def test_conv_with_residual(bench, width, stride, padding):
    x, weight, bias = bench.random(2, 9, 6, 8), bench.random(width, 8, 3, 3), bench.random(width)
    expected = PLAIN.conv(*exact(x, weight, bias), stride, padding)
    residual = bench.random(*expected.shape)
    weight = bench.kernels.pack_conv(weight, stride, padding)
    bench.check(bench.kernels.conv(x, weight, bias, stride, padding), expected)
    bench.check(bench.kernels.conv(x, weight, bias, stride, padding, residual), expected + residual)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 3), (7, 2), (16, 5), (25, 1)])
def test_wide_convs_hold_at_edges_and_between_bands(bench, monkeypatch, height, width):
    if not isinstance(bench.kernels, OneDnnKernels):
        pytest.skip("only a CPU uses Winograd's transform")
    monkeypatch.setattr(onednn, "BLOCK_BYTES", 1)
    x, weight = bench.random(2, height, width, 136), bench.random(128, 136, 3, 3, scale=0.03)
    bias, residual = bench.random(128), bench.random(2, height, width, 128)
    packed = bench.kernels.pack_conv(weight, 1, 1)
    assert packed.shape[2] == 1
    expected = PLAIN.conv(*exact(x, weight, bias), 1, 1, residual.double())
    bench.check(bench.kernels.conv(x, packed, bias, 1, 1, residual), expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [((5, 3), (10, 6)), ((9, 4), (17, 7)), ((1, 1), (1, 2)), ((7, 5), (29, 11)), ((9, 9), (6, 13))],
)
def test_enlarging_conv(bench, monkeypatch, before, after):
    monkeypatch.setattr(onednn, "BLOCK_BYTES", 1)
    monkeypatch.setattr(enlarging, "FEWEST_CELLS", 24)
    x, weight, bias = bench.random(2, *before, 8), bench.random(8, 8, 3, 3), bench.random(8)
    forms = {"doubling": None} | bench.kernels.pack_enlarging_conv(weight)
    actual = bench.kernels.enlarging_conv(x, **forms, bias=bias, size=after)
    enlarged = functional.interpolate(x.double().movedim(-1, 1), after)
    bench.check(actual, functional.conv2d(enlarged, *exact(weight, bias), padding=1).movedim(1, -1))


@pytest.mark.parametrize(
    ("queries", "keys", "width"),
    [
        (70, 77, 40),
        (9, 128, 80),
        (65, 1, 160),
        (130, 77, 64),
        (300, 300, 40),
        (900, 77, 16),
        (5, 7, 6),
    ],
)
def test_attention(bench, queries, keys, width):
    query = bench.random(2, queries, 2 * width)
    key, value, _ = bench.random(2, keys, 6 * width, mean=2).chunk(3, dim=-1)
    expected = PLAIN.attention(*exact(query, key, value), 2)
    bench.check(bench.kernels.attention(query, key, value, 2), expected)


def test_causal_attention(bench):
    query, key, value = bench.random(2, 77, 96).chunk(3, dim=-1)
    expected = PLAIN.attention(*exact(query, key, value), 2, causal=True)
    bench.check(bench.kernels.attention(query, key, value, 2, causal=True), expected)


@pytest.mark.parametrize("keys", [77, 300])
def test_attention_scores_may_exceed_float16(bench, keys):
    query, key = bench.random(1, 220, 128, scale=400), bench.random(1, keys, 128, scale=400)
    assert (query.float() @ key.float().mT).abs().max() > torch.finfo(torch.float16).max
    assert bench.kernels.attention(query, key, bench.random(1, keys, 128), 2).isfinite().all()


def test_a_cpu_holds_text_encoders_in_half_the_memory_and_computes_in_float32():
    config = ClipConfig(width=32, layers=2, heads=2, hidden_width=64, vocabulary=500)
    tensors = {key: value.half() for key, value in export(config.build()).items()}
    recipe, results, sizes = Recipe(config, InMemory("text", tensors)), [], []
    for half_types in ((), (torch.bfloat16,)):
        resident = Resident(recipe, Hardware(torch.device("cpu"), half_types), plain=False)
        resident.merge(())
        results += resident.network(torch.tensor([[3, -1, 499]]), torch.full((1, 32), 1 / 3))
        sizes.append(resident.size)
    torch.testing.assert_close(*results)
    assert sizes[1] < 0.55 * sizes[0] or not isinstance(
        resident.network.tokens.kernels, OneDnnKernels
    )


def test_fast_gelu_is_as_close_as_it_claims():
    pytest.importorskip("triton")
    from diffusion.runtime.kernels.fused.gated_linear import gated_linear

    if torch.cuda.is_available():
        pytest.skip("a GPU would multiply float32 at 10 bits")
    gates = torch.linspace(-12, 12, 512)
    x = torch.stack([torch.ones(512), gates, *torch.zeros(6, 512)], dim=1)
    actual = gated_linear(x, torch.eye(8)[:2].contiguous(), torch.zeros(2))
    assert (actual[:, 0] - functional.gelu(gates)).abs().max() < 3e-5
