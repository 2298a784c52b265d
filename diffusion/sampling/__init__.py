"""From noise to a latent: noise levels, schedulers, samplers and guidance."""
