"""What the server has: node classes, model files and hardware."""

import asyncio
import os
import sys
from typing import Any

import psutil
from aiohttp import web

from executor.environment import Environment
from graph import Folders
from graph.catalogue import prepared
from graph.comfy.aliases import ALIASES, Alias
from graph.comfy.api import ComfyClass, comfy_class
from graph.ports import Input
from graph.schema import choices_of
from web.backend import BACKEND

PROTOCOL_VERSION = "0.3.64"
"""The release of ComfyUI whose protocol this server speaks."""

routes = web.RouteTableDef()


@routes.get("/object_info")
@routes.get("/object_info/{name}")
async def object_info(request: web.Request) -> web.Response:
    environment = request.app[BACKEND].environment
    name = request.match_info.get("name")
    return web.json_response(await asyncio.to_thread(_describe_classes, name, environment))


@routes.get("/models")
async def model_kinds(request: web.Request) -> web.Response:
    return web.json_response(request.app[BACKEND].environment.folders.kinds())


@routes.get("/models/{kind}")
async def model_names(request: web.Request) -> web.Response:
    folders = request.app[BACKEND].environment.folders
    if (kind := request.match_info["kind"]) not in folders.kinds():
        raise web.HTTPNotFound(text="There is no such kind of model.")
    return web.json_response(await asyncio.to_thread(folders.names, kind))


@routes.get("/embeddings")
async def embeddings(request: web.Request) -> web.Response:
    names = await asyncio.to_thread(request.app[BACKEND].environment.folders.names, "embeddings")
    return web.json_response([name.rpartition(".")[0] for name in names])


@routes.get("/system_stats")
async def system_stats(request: web.Request) -> web.Response:
    environment = request.app[BACKEND].environment
    memory = psutil.virtual_memory()
    system = {
        "os": os.name,
        "ram_total": memory.total,
        "ram_free": memory.available,
        "comfyui_version": PROTOCOL_VERSION,
        "sfumato_version": environment.conditions.get("sfumato"),
        "python_version": sys.version,
        "pytorch_version": environment.conditions.get("torch"),
        "precision": environment.conditions.get("precision"),
        "argv": [],
    }
    devices = [
        {
            "name": device.name,
            "type": device.type,
            "index": device.number,
            **dict.fromkeys(["vram_total", "torch_vram_total"], device.total_bytes),
            **dict.fromkeys(["vram_free", "torch_vram_free"], device.free_bytes),
        }
        for device in await asyncio.to_thread(environment.devices)
    ]
    return web.json_response({"system": system, "devices": devices})


def _describe_classes(only: str | None, environment: Environment) -> dict[str, Any]:
    registry = prepared(environment.registry, [only] if only and only not in ALIASES else None)
    names = [only] if only else dict.fromkeys([*registry, *ALIASES])
    return {
        name: _describe_class(name, known, environment.folders)
        for name in names
        if (known := comfy_class(name, registry))
    }


def _describe_class(name: str, known: ComfyClass, folders: Folders) -> dict[str, Any]:
    """ComfyUI's editor gives every widget a value, so inputs with a default count as required."""
    inputs: dict[str, dict[str, Any]] = {"required": {}, "optional": {}}
    for input_name, port in known.inputs.items():
        is_optional = not port.required and (port.default is None or not port.takes_literal)
        group = inputs["optional" if is_optional else "required"]
        group[input_name] = _describe_input(port, known.alias, folders)
    return {
        "input": inputs,
        "input_order": {group: list(ports) for group, ports in inputs.items()},
        "output": [output.type for output in known.outputs],
        "output_is_list": [output.is_list for output in known.outputs],
        "output_name": [output.name for output in known.outputs],
        "name": name,
        "display_name": name,
        "description": known.definition.description,
        "category": known.definition.category,
        "python_module": known.definition.function.__module__,
        "output_node": known.definition.is_output,
    }


def _describe_input(port: Input, alias: Alias, folders: Folders) -> list[Any]:
    choices = choices_of(port, folders)
    default = alias.defaults.get(port.name, port.default) if port.takes_literal else None
    if translation := alias.values.get(port.name):
        choices = list(translation)
        default = next((theirs for theirs, ours in translation.items() if ours == default), None)
    options = {
        "default": default,
        "min": port.range and port.range.low,
        "max": port.range and port.range.high,
        "step": port.range and port.range.step,
        "tooltip": port.help or None,
        "multiline": port.widget == "multiline" or None,
        "control_after_generate": port.widget == "seed" or None,
        "image_upload": port.folder == "input" or port.widget == "upload" or None,
        "forceInput": port.widget == "socket" or None,
        "lazy": port.lazy or None,
    }
    kind = port.type if choices is None else choices
    return [kind, {key: value for key, value in options.items() if value is not None}]
