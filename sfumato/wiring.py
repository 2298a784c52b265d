"""Joins the nodes, the folders and the engine into what a worker needs."""

import os
from functools import cache
from typing import TYPE_CHECKING

import psutil

from executor.environment import Device, Environment
from nodes import built_in_nodes
from sfumato import __version__
from sfumato.folders import DiskFolders
from sfumato.settings import Settings

if TYPE_CHECKING:
    from diffusion.runtime.engine import Engine
    from nodes.plugins.registry import PluginRegistry


def load_registry(settings: Settings) -> "PluginRegistry":
    """Every node on offer. This imports torch, and no plugin until one is needed."""
    from diffusion.runtime.hardware import Hardware
    from nodes.plugins.classic.host import Host
    from nodes.plugins.registry import PluginRegistry

    host = Host(DiskFolders(settings), cache(lambda: Hardware.choose(settings.device).device))
    return PluginRegistry(built_in_nodes(), host)


def build_environment(settings: Settings, memory_share: float = 1) -> Environment:
    """Workers on one machine each take their `memory_share` of its default budgets."""
    # Huge pages spare a CPU step 100,000 page faults. Torch reads this at its first allocation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    import torch

    from diffusion.runtime.engine import Engine
    from diffusion.runtime.memory import host_memory

    folders = DiskFolders(settings)
    registry = load_registry(settings)
    budget = None if settings.model_megabytes is None else settings.model_megabytes << 20
    engine = Engine(settings.device, settings.precision, budget)
    if budget is None and engine.device.type != "cuda":
        engine.store.budget = int(engine.store.budget * memory_share)
    megabytes = settings.cache_megabytes
    if megabytes is None:
        megabytes = min(int(host_memory() * memory_share) // 8 >> 20, 8192)
    return Environment(
        registry,
        folders,
        services={"engine": engine},
        conditions={
            "sfumato": __version__,
            "torch": str(torch.__version__),
            "device": engine.device.type,
            "precision": engine.precision,
        },
        concurrency=engine.concurrency,
        cache_bytes=megabytes << 20,
        job_scope=engine.job,
        devices=lambda: [_describe_device(engine)],
        free=engine.free,
        close=engine.close,
    )


def _describe_device(engine: "Engine") -> Device:
    import torch

    device = engine.device
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        return Device(torch.cuda.get_device_name(device), device.type, device.index, total, free)
    memory = psutil.virtual_memory()
    return Device(device.type, device.type, device.index, memory.total, memory.available)
