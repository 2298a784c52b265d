"""Steering a denoiser with a picture."""
