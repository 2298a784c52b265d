import pytest
import scipy.linalg
import torch
from torch.distributions import Normal, kl_divergence

from diffusion.networks import tutorial
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.uvit import ContinuousLevels, DiscreteLevels
from diffusion.training.frechet import frechet_distance
from diffusion.training.networks import loaded, seeded
from diffusion.training.objectives import Denoising, NextStep, Reconstruction, signed
from tests import tiny


def pixels(count, size):
    with seeded(0):
        return torch.randint(256, (count, size, size, 3), dtype=torch.uint8)


def drawn(levels, count=64, **options):
    examples = {"pixels": pixels(count, 2), "context": torch.ones(count, 3)}
    objective = Denoising(torch.nn.Identity(), levels, **options)
    return objective.draw(examples, torch.Generator().manual_seed(0))


def test_noising_and_targets_agree_with_diffusers():
    schedulers = pytest.importorskip("diffusers.schedulers")
    scheduler = schedulers.DDPMScheduler(1000, 0.00085, 0.012, "scaled_linear")
    eps, v, clean = drawn(NoiseLevels("eps")), drawn(NoiseLevels("v")), signed(pixels(64, 2))
    arguments = clean, eps["target"], eps["timestep"].long()
    torch.testing.assert_close(eps["noisy"], scheduler.add_noise(*arguments))
    torch.testing.assert_close(v["target"], scheduler.get_velocity(*arguments))


@pytest.mark.parametrize(
    ("levels", "first", "last"),
    [(NoiseLevels(), 0, 999), (DiscreteLevels(), 1, 1000), (ContinuousLevels(), 0, 999)],
)
def test_times_cover_the_models_clock(levels, first, last):
    times = drawn(levels, 20_000)["timestep"]
    assert (times.min(), times.max()) == pytest.approx((first, last), abs=0.3)


def test_a_share_of_conditions_is_dropped():
    context = drawn(NoiseLevels(), 2000, blank={"context": torch.zeros(3)}, dropped=0.3)["context"]
    assert context.mean() == pytest.approx(0.7, abs=0.03)
    assert (context == context[:, :1]).all()


def test_the_vae_loss_is_l1_plus_beta_kl_for_each_picture():
    vae = loaded(tiny.models().vae.recipe)
    objective = Reconstruction(vae, beta=0.5)
    batch = objective.draw({"pixels": pixels(2, 16)}, torch.Generator())
    mean, log_variance = vae.encode(batch["pixels"])
    posterior = Normal(mean, (log_variance / 2).exp())
    error = vae.decode(mean + posterior.scale * batch["noise"]) - batch["pixels"]
    expected = error.abs().sum() + 0.5 * kl_divergence(posterior, Normal(0, 1)).sum()
    torch.testing.assert_close(objective(batch), expected / 2)


def test_the_tutorial_learns_a_sixteenth_of_the_way_to_the_picture():
    network = tutorial.TutorialDenoiser()
    assert sum(parameter.numel() for parameter in network.parameters()) == 3_586_819
    batch = NextStep(network).draw({"pixels": pixels(200, 2)}, torch.Generator().manual_seed(0))
    assert set(batch["step"].tolist()) == set(range(16))
    left = (16 - batch["step"]).view(-1, 1, 1, 1)
    arrival = batch["now"] + left * (batch["following"] - batch["now"])
    torch.testing.assert_close(arrival, signed(pixels(200, 2)))


@pytest.mark.parametrize("rows", [5, 200])
def test_frechet_distance_agrees_with_the_matrix_root(rows):
    with seeded(0):
        a, b = torch.randn(rows, 12) @ torch.randn(12, 12), torch.randn(100, 12) + 0.5
    first, second = a.double().T.cov().numpy(), b.double().T.cov().numpy()
    root = scipy.linalg.sqrtm(first @ second).real
    expected = (a.mean(0) - b.mean(0)).square().sum().item() + (first + second - 2 * root).trace()
    assert frechet_distance(a, b) == pytest.approx(expected, rel=1e-5)
    assert frechet_distance(a, a) == pytest.approx(0, abs=1e-8)
