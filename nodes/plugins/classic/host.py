"""What a pack finds when it imports ComfyUI's modules."""

import builtins
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from functools import cached_property, reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil
import torch

from diffusion.resize import fit_batch, resize
from diffusion.sampling.samplers import SAMPLERS
from diffusion.sampling.schedulers import SCHEDULERS
from diffusion.weights.files import WeightsFile
from graph import Cancelled, Context, Registry
from graph.comfy.api import to_prompt
from graph.reading import PNG_KEY
from graph.workflow import from_document

from ...ports import MAX_SIDE
from .folder_paths import FolderPaths, LocalFolders
from .picture_nodes import picture_nodes
from .stand_ins import StandIn, unsupported
from .values import ExecutionBlocker

_EMPTY_MODULES = ("comfy_api", "comfy_config", "comfy_extras", "execution", "latent_preview")
_TYPE_NAMES = "STRING IMAGE MASK LATENT BOOLEAN INT FLOAT COMBO CONDITIONING MODEL CLIP VAE"


class Host:
    registry: Registry
    """Set by the registry that loads packs into this host."""

    def __init__(self, folders: LocalFolders, device: Callable[[], torch.device]) -> None:
        self.folders = folders
        self._device = device
        self._context: Context | None = None
        self._turn = threading.Lock()

    def import_module(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Any:
        """A pack's `__import__`. Nothing enters `sys.modules`, where `nodes` is our package."""
        top, *inner = name.split(".")
        if level or top not in self._modules:
            return builtins.__import__(name, globals, locals, fromlist, level)
        return reduce(getattr, inner if fromlist else (), self._modules[top])

    @contextmanager
    def running(self, context: Context) -> Iterator[None]:
        """One classic node runs at a time: they share instances and torch's global seed."""
        while not self._turn.acquire(timeout=0.1):
            context.check_cancelled()
        self._context = context
        try:
            yield
        finally:
            self._context = None
            self._turn.release()

    def context(self) -> Context:
        if self._context is None:
            raise ValueError("This works only while a node runs.")
        return self._context

    def prompt(self, context: Context) -> Any:
        if "prompt" in context.metadata:
            return json.loads(context.metadata["prompt"])
        return to_prompt(from_document(json.loads(context.metadata[PNG_KEY])), self.registry)

    @cached_property
    def _modules(self) -> Mapping[str, StandIn]:
        from aiohttp import web

        blockers = {"ExecutionBlocker": ExecutionBlocker}
        # Routes and messages are for a pack's scripts in ComfyUI's editor, and go nowhere.
        server = SimpleNamespace(routes=web.RouteTableDef(), client_id=None, last_node_id=None)
        server.send_sync = server.send_progress_text = server.add_on_prompt_handler = _ignore
        modules = {
            **{name: {} for name in _EMPTY_MODULES},
            "comfy": self._comfy(),
            "comfy_execution": _package("comfy_execution", graph=blockers, graph_utils=blockers),
            "folder_paths": FolderPaths(self.folders),
            "node_helpers": {"pillow": lambda function, argument: function(argument)},
            "nodes": {
                "MAX_RESOLUTION": MAX_SIDE,
                "NODE_CLASS_MAPPINGS": {},
                "NODE_DISPLAY_NAME_MAPPINGS": {},
                "EXTENSION_WEB_DIRS": {},
                **picture_nodes(self),
            },
            "server": {"PromptServer": unsupported("server.PromptServer", instance=server)},
        }
        return {name: StandIn(name, known) for name, known in modules.items()}

    def _comfy(self) -> dict[str, StandIn]:
        names = {"SAMPLERS": list(SAMPLERS), "SCHEDULERS": list(SCHEDULERS)}
        types = {name: name for name in _TYPE_NAMES.split()} | {"ANY": "*", "NUMBER": "FLOAT,INT"}
        typing = {"IO": StrEnum("IO", types), "ComfyNodeABC": object, "InputTypeDict": dict}
        cpu = torch.device("cpu")
        return _package(
            "comfy",
            cli_args={"args": SimpleNamespace(disable_metadata=False)},
            comfy_types={**typing, **_package("comfy.comfy_types", node_typing=typing)},
            samplers={
                "KSampler": unsupported("comfy.samplers.KSampler", **names),
                "SAMPLER_NAMES": names["SAMPLERS"],
                "SCHEDULER_NAMES": names["SCHEDULERS"],
            },
            utils={
                "ProgressBar": type("ProgressBar", (_ProgressBar,), {"report": self._progress}),
                "common_upscale": _common_upscale,
                "lanczos": lambda samples, width, height: resize(samples, height, width, "lanczos"),
                "bislerp": lambda samples, width, height: resize(samples, height, width, "bislerp"),
                "repeat_to_batch_size": fit_batch,
                "load_torch_file": _load_torch_file,
            },
            model_management={
                "get_torch_device": self._device,
                "intermediate_device": lambda: cpu,
                "unet_offload_device": lambda: cpu,
                "get_free_memory": self._free_memory,
                "soft_empty_cache": _ignore,
                "throw_exception_if_processing_interrupted": lambda: (
                    self.context().check_cancelled()
                ),
                "InterruptProcessingException": Cancelled,
                "OOM_EXCEPTION": torch.OutOfMemoryError,
            },
        )

    def _progress(self, done: int, total: int) -> None:
        if self._context:
            self._context.progress(done, total)

    def _free_memory(self, dev: torch.device | None = None) -> int:
        if (device := dev or self._device()).type == "cuda":
            return torch.cuda.mem_get_info(device)[0]
        return psutil.virtual_memory().available


class _ProgressBar:
    report: Callable[[int, int], None]

    def __init__(self, total: int, node_id: object = None) -> None:
        self.total, self.current = total, 0

    def update_absolute(self, value: int, total: int | None = None, preview: object = None) -> None:
        self.total = self.total if total is None else total
        self.current = min(value, self.total)
        self.report(int(self.current), int(self.total))

    def update(self, value: int) -> None:
        self.update_absolute(self.current + value)


def _package(name: str, **modules: object) -> dict[str, StandIn]:
    return {inner: StandIn(f"{name}.{inner}", known) for inner, known in modules.items()}


def _ignore(*arguments: object, **keywords: object) -> None:
    pass


def _common_upscale(
    samples: torch.Tensor, width: int, height: int, upscale_method: Any, crop: str
) -> torch.Tensor:
    return resize(samples, height, width, upscale_method, crop == "center")


def _load_torch_file(ckpt: str, safe_load: bool = True, device: Any = "cpu") -> dict[str, Any]:
    tensors = WeightsFile.at(Path(ckpt)).open()
    return {key: tensor.to(device or "cpu", copy=True) for key, tensor in tensors.items()}
