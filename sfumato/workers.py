"""Choosing between the worker in this process and workers on Ray."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from executor.environment import Environment
from executor.ray.cluster import Share, connected
from executor.worker import LocalWorker, Worker
from sfumato.settings import Settings
from sfumato.wiring import build_environment


@contextmanager
def open_worker(
    settings: Settings, workers: int | None = None, address: str | None = None
) -> Iterator[tuple[Environment, Worker]]:
    """The environment in which to read and check workflows, and what runs them."""
    if workers is None and address is None:
        environment = build_environment(settings)
        with closing(LocalWorker(environment)) as local:
            yield environment, local
        return
    if find_spec("ray") is None:
        raise ValueError("--workers and --ray need Ray. Install it with: pip install ray")
    if ":" in settings.device:
        raise ValueError("Ray gives each worker its GPU. Choose them with CUDA_VISIBLE_DEVICES.")
    import torch

    # This process runs nothing, so it takes no memory on a GPU.
    environment = build_environment(replace(settings, device="cpu"))
    factory = partial(_worker_environment, settings.absolute())
    with closing(environment), connected(address, max(torch.get_num_threads(), workers or 1)):
        from executor.ray.worker import RayWorker

        use_gpus = settings.device != "cpu"
        pool = RayWorker(factory, environment.registry, environment.folders, workers, use_gpus)
        with closing(pool):
            yield replace(environment, conditions=pool.conditions, devices=pool.devices), pool


def _worker_environment(settings: Settings, share: Share) -> Environment:
    import torch

    torch.set_num_threads(max(share.cores, 1))
    if base := os.environ.get("SFUMATO_WORKER_DIRECTORY"):
        settings = settings.at(base)
    return build_environment(settings, share.memory)
