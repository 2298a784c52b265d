"""Whole jobs on the device: graphs, streams, kernels and batches against plain float32."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from diffusion.conditioning import Conditioning, Control
from diffusion.latent import Latent
from diffusion.models import SD1, SD2, SDXL
from diffusion.runtime import hardware
from diffusion.runtime.engine import Engine
from diffusion.runtime.memory import OutOfMemoryError
from diffusion.sampling.guidance import cfg_sides, guided
from diffusion.sampling.loop import Guider, Watcher, sample, solve
from diffusion.sampling.noise import Noise
from diffusion.sampling.samplers import SAMPLERS
from diffusion.text.encoder import encode
from diffusion.weights.lora.patch import LoraFile, apply_lora
from tests import tiny

pytestmark = pytest.mark.gpu

MODELS = {family: (tiny.models(family), tiny.control(family)) for family in (SD1, SD2, SDXL)}
SIGMAS = [14.0, 6.0, 2.0, 0.5, 0.0]


@pytest.fixture(scope="module")
def reference():
    with closing(Engine("cpu", "fp32")) as engine:
        yield engine


@pytest.fixture
def engine():
    with closing(Engine("cuda")) as engine:
        yield engine


def guider(engine, seed=0, family=SD1, lora=None):
    """The seed also decides the prompt, the hint, the guidance scale and the strengths."""
    (model, clip, _), net = MODELS[family]
    if lora:
        model, clip = apply_lora(lora, model, clip, 1 + seed, 1, print)
    hint = torch.rand(1, 64, 64, 3, generator=torch.Generator().manual_seed(seed))
    controls = (Control(net, hint, 0.3 + seed / 10), Control(net, 1 - hint, 0.2))
    sides = [
        Conditioning((replace(encode(engine, clip, text), controls=controls),))
        for text in (f"house {seed}", "blurry")
    ]
    return Guider(model, cfg_sides(*sides, 2 + seed / 10))


def job(engine, seed=0, shape=(1, 4, 16, 11), sigmas=SIGMAS, watcher=None, **options):
    latent, euler = Latent(torch.zeros(shape)), SAMPLERS["euler"]
    steering = guider(engine, seed, **options)
    result, _ = sample(engine, steering, latent, euler, sigmas, Noise(seed), watcher or Watcher())
    return result.samples


def assert_close(actual, expected, tolerance=0.01):
    assert (actual - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize("family", MODELS, ids=lambda family: family.name)
def test_each_family(engine, reference, family):
    assert_close(job(engine, family=family), job(reference, family=family))


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.06)])
def test_other_precisions(reference, precision, tolerance):
    with closing(Engine("cuda", precision)) as engine:
        assert_close(job(engine), job(reference), tolerance)


def test_graphs_work_without_triton(reference, monkeypatch):
    monkeypatch.setattr(hardware, "_has_triton", lambda device: False)
    with closing(Engine("cuda")) as engine:
        assert_close(job(engine), job(reference))
        assert engine.graphs.captures == 1


def test_a_replay_equals_the_eager_step(engine):
    replayed = job(engine)
    engine.graphs = None
    assert torch.equal(job(engine), replayed)


def test_values_and_loras_change_without_a_new_capture(engine, reference, tmp_path):
    lora = LoraFile.at(tiny.lora(tmp_path / "lora.safetensors"))
    first = job(engine)
    for options in ({"seed": 1}, {"seed": 1, "lora": lora}, {"seed": 2, "lora": lora}):
        assert_close(job(engine, **options), job(reference, **options))
    assert torch.equal(job(engine), first)
    assert engine.graphs.captures == 1


def test_the_loop_never_waits_for_a_value(engine):
    steering, latent = guider(engine), Latent(torch.zeros(1, 4, 16, 11))
    with guided(engine, steering.model, steering.sides, latent.samples.shape) as denoise:
        sampler = SAMPLERS["dpmpp_2m"]
        steps = solve(engine, denoise, steering.model, latent, sampler, SIGMAS, Noise(0))
        next(steps)
        torch.cuda.set_sync_debug_mode("error")
        try:
            assert len(list(steps)) == len(SIGMAS) - 2
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_merged_jobs_keep_their_own_noise_schedule_and_cancelling(engine, reference):
    def cancel(done, total):
        if done == 2:
            raise InterruptedError

    jobs = [
        {"seed": seed, "sigmas": [*torch.linspace(9, 1, 8 + seed).tolist(), 0]} for seed in range(4)
    ]
    with ThreadPoolExecutor(5) as threads:
        cancelled = threads.submit(job, engine, watcher=Watcher(cancel))
        results = list(threads.map(lambda options: job(engine, **options), jobs))
    assert isinstance(cancelled.exception(), InterruptedError)
    assert engine.graphs.captures > 1, "some steps shared a batch"
    for result, options in zip(results, jobs, strict=True):
        assert_close(result, job(reference, **options))


def test_running_out_of_memory_leaves_the_engine_usable(engine):
    first = job(engine)
    engine.free()
    room = torch.cuda.memory_reserved() + (256 << 20)
    torch.cuda.set_per_process_memory_fraction(room / engine.hardware.memory)
    try:
        with pytest.raises(OutOfMemoryError):
            job(engine, shape=(64, 4, 128, 128))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.equal(job(engine), first)


def test_running_out_of_memory_inside_a_capture_is_retried(engine, monkeypatch):
    expected = job(engine)
    engine.free()
    addcmul, failures = torch.addcmul, [torch.OutOfMemoryError()]

    def fails_once(*arguments):
        # The first such call is made while the second ControlNet's stream is still open.
        if torch.cuda.is_current_stream_capturing() and failures:
            raise failures.pop()
        return addcmul(*arguments)

    monkeypatch.setattr(torch, "addcmul", fails_once)
    assert torch.equal(job(engine), expected)
    assert not failures
