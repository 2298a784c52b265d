"""From a prompt to the vectors that condition a denoiser."""
