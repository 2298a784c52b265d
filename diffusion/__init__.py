"""The mathematics of diffusion and its speed. Usable without a graph."""
