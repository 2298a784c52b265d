"""Triton kernels. Picture sizes are run-time arguments, so a new size compiles nothing."""
