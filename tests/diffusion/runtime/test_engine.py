import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import pytest
import torch

from diffusion.errors import DiffusionError, ModelFileError
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.runtime.layers import Linear
from diffusion.runtime.memory import OutOfMemoryError

WIDTH = 16
BYTES = 4 * 2 * WIDTH * WIDTH
EYE = torch.eye(WIDTH)


@dataclass(frozen=True)
class Fused:
    half_types = ()

    def build(self):
        return torch.nn.Sequential(Linear(WIDTH, {"a": WIDTH, "b": WIDTH}, bias=False))


@dataclass(frozen=True)
class Counted:
    name: str = "toy.safetensors"
    opened: list = field(default_factory=list, compare=False)
    b_shape: tuple = (WIDTH, WIDTH)

    def open(self):
        self.opened.append(True)
        return {"a.weight": EYE / 3, "b.weight": torch.ones(self.b_shape).half(), "extra": EYE}


@dataclass(frozen=True)
class Times:
    key: str
    factor: float

    def edits(self):
        return {self.key: lambda weight: weight * self.factor}


def weights(engine, recipe):
    """The first value of each part."""
    return engine.run(recipe, lambda network, x: network(x), EYE)[0, ::WIDTH].tolist()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def engine(request):
    with closing(Engine(request.param, "fp32", budget=2 * BYTES)) as engine:
        yield engine


def test_patches_apply_in_order_and_leave_no_trace(engine):
    base = Recipe(Fused(), Counted())
    first = weights(engine, base)
    for factor in (0.7, 1.3, 1e-4):
        patched = base.patched(Times("a.weight", factor)).patched(Times("a.weight", 3))
        assert weights(engine, patched) == pytest.approx([factor, 1])
        assert weights(engine, base.patched(Times("b.weight", 2))) == [first[0], 2]
    assert weights(engine, base) == first


def test_a_failed_patch_does_not_spoil_the_next_job(engine):
    base = Recipe(Fused(), Counted())
    first = weights(engine, base)
    with pytest.raises(TypeError):
        weights(engine, base.patched(Times("a.weight", 2)).patched(Times("b.weight", None)))
    assert weights(engine, base) == first


def test_models_are_read_once_while_they_fit_and_the_oldest_leaves_first(engine):
    a, b, c = (Recipe(Fused(), Counted(name)) for name in "abc")
    for recipe in (a, b, a, b, a, c, a, b):
        weights(engine, recipe)
        assert engine.store.size <= 2 * BYTES
    assert [len(recipe.source.opened) for recipe in (a, b, c)] == [1, 2, 1]


def test_a_job_that_waits_for_its_turn_can_be_cancelled(engine):
    base, cancelled = Recipe(Fused(), Counted()), threading.Event()

    def check():
        if cancelled.is_set():
            raise InterruptedError

    def job():
        with engine.job(check):
            weights(engine, base.patched(Times("b.weight", 5)))

    with ThreadPoolExecutor() as threads, engine.lease(base):
        waiting = threads.submit(job)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.1)
        cancelled.set()
        assert isinstance(waiting.exception(timeout=10), InterruptedError)
        assert weights(engine, base)[1] == 1


def test_freeing_releases_idle_networks_only(engine):
    with engine.lease(Recipe(Fused(), Counted("idle"))) as network:
        idle = weakref.ref(network)
    with engine.lease(Recipe(Fused(), Counted("busy"))) as network:
        engine.free()
        assert idle() is None
        assert engine.store.size == BYTES


def test_an_evicted_network_is_gone_before_the_next_one_loads(engine):
    engine.store.budget = BYTES
    with engine.lease(Recipe(Fused(), Counted("old"))) as network:
        network.cycle = [network]
        old = weakref.ref(network)
    del network
    weights(engine, Recipe(Fused(), Counted("new")))
    assert old() is None


def test_no_merge_touches_a_running_job(engine):
    base = Recipe(Fused(), Counted())
    with ThreadPoolExecutor() as threads, engine.lease(base) as network:
        other = threads.submit(weights, engine, base.patched(Times("b.weight", 5)))
        with pytest.raises(TimeoutError):
            other.result(timeout=0.1)
        assert engine.call(network, engine.upload(EYE))[0, WIDTH] == 1
    assert other.result()[1] == 5


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_evicts_and_retries(engine, error):
    weights(engine, Recipe(Fused(), Counted()))

    def needs_everything():
        if engine.store.size:
            raise error
        return threading.current_thread().name

    assert engine.call(needs_everything).startswith("device")


def test_what_never_fits_fails_plainly_and_the_engine_goes_on(engine):
    with pytest.raises(OutOfMemoryError, match="smaller picture"):
        engine.call(lambda: torch.empty(1 << 50, device=engine.device))
    assert weights(engine, Recipe(Fused(), Counted()))[1] == 1


def test_a_misshapen_weight_names_the_file_and_the_key(engine):
    with pytest.raises(ModelFileError, match=r"toy.safetensors has b.weight in the shape \[3\]"):
        weights(engine, Recipe(Fused(), Counted(b_shape=(3,))))


def test_a_device_and_a_precision_may_be_in_capitals():
    with closing(Engine("CPU", "FP32")) as engine:
        assert (engine.device.type, engine.precision) == ("cpu", "fp32")


@pytest.mark.parametrize("device", ["cuda:99", "tpu", "cpu:x"])
def test_a_missing_device_is_named_with_the_choices(device):
    with pytest.raises(DiffusionError, match=f"no device '{device}'.*cpu"):
        Engine(device)
