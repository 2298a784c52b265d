"""Annotators turn a picture into a hint of the same size: edges, depth, poses and so on."""
