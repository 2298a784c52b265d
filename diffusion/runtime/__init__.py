"""Where speed comes from: kernels, loaded weights, graph capture and step batching."""
