import copy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from diffusion.errors import DiffusionError
from diffusion.networks.uvit import UViTConfig
from diffusion.sampling.levels import NoiseLevels
from diffusion.training.folder import RunFolder
from diffusion.training.loop import Run, train
from diffusion.training.networks import loaded, seeded
from diffusion.training.objectives import Denoising, OneHot
from diffusion.training.optimizer import orthogonalised
from diffusion.training.plan import Plan
from diffusion.training.trainer import Objective, Trainer
from tests import tiny

CPU = torch.device("cpu")


class Regression(Objective):
    def __init__(self, filters=True):
        super().__init__()
        first = nn.Conv2d(16, 20, 3) if filters else nn.Identity()
        hidden = [nn.Linear(20 if filters else 144, 17), nn.Tanh(), nn.Linear(17, 17)]
        self.layers = nn.Sequential(first, nn.Flatten(), *hidden, nn.Linear(17, 17))
        self.seen = []

    def draw(self, examples, generator):
        self.seen += examples.get("number", torch.zeros(0)).tolist()
        return examples

    def forward(self, batch):
        return (self.layers(batch["x"].to(self.dtype)).float() - batch["y"]).square().mean()


def regression(**options):
    with seeded(0):
        return Regression(**options), {"x": torch.randn(8, 16, 3, 3), "y": torch.randn(8, 17)}


def diffusion():
    with seeded(0):
        network = UViTConfig(size=8, patch=4, width=16, layers=3, heads=2, labels=3).build()
        pixels = torch.randint(256, (10, 8, 8, 3), dtype=torch.uint8)
    blank = {"context": torch.tensor(2)}
    objective = Denoising(network, NoiseLevels(), embed=OneHot(3), blank=blank, dropped=0.3)
    return objective, {"pixels": pixels, "context": torch.arange(10) % 2}


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def test_agrees_with_a_plain_loop_of_torchs_own_parts():
    objective, batch = regression()
    plain, average = copy.deepcopy(objective), weights(objective)
    plan = Plan(betas=(0.8, 0.9), weight_decay=0.1, max_gradient=0.3, ema=0.3)
    trainer = Trainer(objective, plan, CPU, torch.float32)
    optimizer = torch.optim.AdamW(plain.parameters(), 0.01, plan.betas, weight_decay=0.1)
    halves = [{name: value[start::2] for name, value in batch.items()} for start in (0, 1)]
    for decay in (1 / 10, 2 / 11, 3 / 12, 0.3, 0.3):
        optimizer.zero_grad()
        (loss := plain(batch)).backward()
        assert nn.utils.clip_grad_norm_(plain.parameters(), 0.3) > 0.3
        optimizer.step()
        average = decay * average + (1 - decay) * weights(plain)
        torch.testing.assert_close(trainer.step(halves, 0.01), loss)
    torch.testing.assert_close(weights(objective), weights(plain), atol=1e-4, rtol=0)
    trainer.finish()
    torch.testing.assert_close(weights(objective), average, atol=1e-4, rtol=0)


def test_muon_agrees_with_torchs():
    objective, batch = regression(filters=False)
    plain, start = copy.deepcopy(objective), weights(objective)
    trainer = Trainer(objective, Plan(optimizer="muon"), CPU, torch.float32)
    matrices, others = ([p for p in plain.parameters() if p.ndim == n] for n in (2, 1))
    muon = torch.optim.Muon(matrices, 0.01, weight_decay=0.01, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW(others, 0.01)
    with seeded(1):
        batch = {name: torch.randn(200, *value.shape[1:]) for name, value in batch.items()}
    for _ in range(3):
        plain.zero_grad()
        plain(batch).backward()
        muon.step(), adamw.step(), trainer.step([batch], 0.01)
    # Torch iterates in bfloat16.
    assert (weights(objective) - weights(plain)).norm() < 0.1 * (weights(plain) - start).norm()


@pytest.mark.parametrize("shape", [(2, 8, 24), (2, 24, 8)])
def test_orthogonalising_keeps_the_singular_vectors(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(matrices) @ right.mT
    assert (values - torch.eye(8)).abs().max() < 0.35


def test_steps_too_small_for_bfloat16_still_add_up():
    objective, batch = regression()
    start = weights(objective)
    train(objective, batch, Run(Plan(10, 8, 1e-6), CPU, torch.bfloat16))
    assert (weights(objective) - start).abs().median() == pytest.approx(1e-5, rel=0.1)


def test_gradient_checkpointing_keeps_less_and_changes_nothing():
    def run(checkpointing):
        (objective, examples), kept = diffusion(), []
        plan = Plan(2, gradient_checkpointing=checkpointing)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            train(objective, examples, Run(plan, CPU, torch.float32))
        return weights(objective), len(kept)

    (plain, many), (recomputed, few) = run(False), run(True)
    assert torch.equal(plain, recomputed)
    assert few < many / 2


def test_a_step_never_reads_a_tensor_back_so_it_can_be_captured():
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.add(function.overloadpacket.__name__)
            return function(*args, **(kwargs or {}))

    unet, control = loaded(tiny.models().model.recipe), loaded(tiny.control().recipe)
    objective, called = Denoising(unet, NoiseLevels(), control=control, hinted=0.5), set()
    trainer = Trainer(
        objective, Plan(optimizer="muon", ema=0.9, max_gradient=1), CPU, torch.float32
    )
    shapes = {"posterior": (2, 8, 8, 4), "context": (77, 16), "hint": (64, 64, 1)}
    batch = objective.draw({n: torch.rand(2, *s) for n, s in shapes.items()}, torch.Generator())
    trainer.step([batch], 1e-3)
    with Watch():
        trainer.step([batch], 1e-3)
    assert "convolution_backward" in called
    assert not called & {"_local_scalar_dense", "nonzero", "lift_fresh"}


@pytest.mark.parametrize("batch_size", [3, 8, 20])
def test_every_epoch_shows_each_example_once(batch_size):
    objective, examples = regression()
    run = Run(Plan(8, batch_size), CPU, torch.float32)
    train(objective, examples | {"number": torch.arange(8)}, run)
    epochs = [objective.seen[start : start + 8] for start in (0, 8, 16)]
    assert all(sorted(epoch) == list(range(8)) for epoch in epochs)
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_an_interrupted_run_continues_exactly(tmp_path, optimizer):
    plan = Plan(8, 3, 1e-2, 2, optimizer=optimizer, decay="linear", ema=0.9, accumulation=2)
    run = Run(plan, CPU, torch.bfloat16, RunFolder(tmp_path, {}))
    straight, examples = diffusion()
    losses = train(straight, examples, replace(run, folder=None))

    def interrupt(report):
        if report.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*diffusion(), replace(run, report=interrupt))
    resumed, steps = diffusion()[0], []
    assert train(resumed, examples, replace(run, report=steps.append)) == losses
    assert steps[0].step == 4
    assert torch.equal(weights(resumed), weights(straight))


def test_a_checkpoint_survives_a_failed_save_and_other_runs(tmp_path, monkeypatch):
    run = Run(Plan(2), CPU, torch.float32, RunFolder(tmp_path, {"size": "8"}))
    train(*diffusion(), run)
    saved = run.folder.checkpoint.read_bytes()
    with pytest.raises(DiffusionError, match="another size: 8, not 16"):
        train(*diffusion(), replace(run, folder=RunFolder(tmp_path, {"size": "16"})))
    train(*diffusion(), replace(run, folder=RunFolder(tmp_path, {"size": "8", "unrecorded": "1"})))
    with pytest.raises(DiffusionError, match="a run of 2 steps"):
        train(*diffusion(), replace(run, plan=Plan(1)))
    monkeypatch.setattr(torch, "save", lambda state, stream: stream.write(b"PK") / 0)
    with pytest.raises(ZeroDivisionError):
        train(*diffusion(), replace(run, plan=Plan(3)))
    assert run.folder.checkpoint.read_bytes() == saved


@pytest.mark.parametrize("content", [b"", b"PK\3\4 cut short", b"notes"])
def test_a_damaged_checkpoint_is_named(tmp_path, content):
    (tmp_path / "checkpoint.pt").write_bytes(content)
    with pytest.raises(DiffusionError, match=r"checkpoint\.pt is damaged"):
        train(*diffusion(), Run(Plan(1), CPU, torch.float32, RunFolder(tmp_path, {})))


def test_a_diverged_run_stops_without_saving(tmp_path):
    objective, examples = regression()
    run = Run(Plan(5, 8, save_every=1), CPU, torch.float32, RunFolder(tmp_path, {}))
    with pytest.raises(DiffusionError, match="nan at step 1"):
        train(objective, examples | {"y": examples["y"] * torch.nan}, run)
    assert not run.folder.checkpoint.exists()


def test_learning_rates():
    warm = Plan(100, learning_rate=1, warmup=10, decay="linear")
    assert [warm.rate(s, s / 100) for s in (0, 9, 30, 80)] == pytest.approx([0.1, 1, 1, 0.3])
    rounds = Plan(100, learning_rate=1, decay="rounds")
    assert [rounds.rate(s, s / 100) for s in (9, 10, 25)] == pytest.approx([1, 0.9, 0.81])
    assert Plan(100, seconds=10).progress(20, 5) == 0.5
