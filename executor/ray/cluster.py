"""Starting or joining Ray, and sharing its GPUs or cores among workers."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

OBJECT_STORE_BYTES = 2**29


class Share(NamedTuple):
    """What each worker gets."""

    gpus: int
    cores: int
    memory: float
    """Its part of its machine's memory."""


@contextmanager
def private_start() -> Iterator[None]:
    """Ray started within this listens on loopback only, needs a token, and calls nobody."""
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this means loopback.
        RAY_USAGE_STATS_ENABLED="0",
        RAY_AUTH_MODE="token",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # Or Ray would copy the working directory.
    )
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with (
        # The first variable again, in case a plugin has imported Ray already.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With the dashboard and statistics off, their process still asks clouds' metadata
        # addresses where it is running. It has no other work then, and Ray has no switch for it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def connected(address: str | None, cores: int) -> Iterator[None]:
    """Join the cluster at `address`, or start one on this machine that offers `cores`."""
    if address is None:
        with private_start():
            _init(
                address="local",
                num_cpus=cores,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
            )
    else:
        try:
            _init(address=address)
        except ConnectionError as error:
            raise OSError(f"Cannot join Ray at {address}. {error}") from None
    import ray

    try:
        yield
    finally:
        ray.shutdown()


def divide(
    machines: Sequence[Mapping[str, float]], workers: int | None, use_gpus: bool
) -> tuple[int, Share]:
    """How many workers to start on machines with these resources, and what each gets.

    By default there is one for each GPU or, without GPUs, for each machine.
    """
    with_gpus = [machine for machine in machines if use_gpus and machine.get("GPU")]
    if with_gpus:
        gpus = [int(machine["GPU"]) for machine in with_gpus]
        workers = workers or sum(gpus)
        if workers > sum(gpus):
            raise ValueError(f"Each worker needs a GPU. Use --workers {sum(gpus)} or fewer.")
        cores = min(int(machine.get("CPU", 0) // machine["GPU"]) for machine in with_gpus)
        return workers, Share(1, cores, 1 / min(workers, max(gpus)))
    counts = [int(machine["CPU"]) for machine in machines if machine.get("CPU", 0) >= 1]
    workers = workers or max(len(counts), 1)
    for cores in range(max(counts, default=0), 0, -1):
        if sum(count // cores for count in counts) >= workers:
            return workers, Share(0, cores, 1 / min(workers, max(counts) // cores))
    raise ValueError(f"Each worker needs a core, and the cluster has {sum(counts)}. Use fewer.")


def _init(**options: object) -> None:
    import ray

    ray.init(logging_level=logging.ERROR, **options)  # type: ignore[arg-type]
