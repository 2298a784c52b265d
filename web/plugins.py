"""What became of each plugin."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from graph.catalogue import Catalogue, plugin_reports, prepared
from web.backend import BACKEND
from web.requests import work_on

Value = TypeVar("Value")

routes = web.RouteTableDef()


@routes.get("/sfumato/plugins")
async def plugins(request: web.Request) -> web.Response:
    registry = await asyncio.to_thread(prepared, request.app[BACKEND].environment.registry)
    return web.json_response([report._asdict() for report in plugin_reports(registry)])


async def start_loading(app: web.Application) -> None:
    if isinstance(registry := app[BACKEND].environment.registry, Catalogue):
        await asyncio.to_thread(registry.start)


async def work_on_workflow(request: web.Request, function: Callable[[bytes], Value]) -> Value:
    """Reading a workflow may wait for a plugin, or run its checks, and the loop must do neither."""
    if plugin_reports(request.app[BACKEND].environment.registry):
        return await asyncio.to_thread(function, await request.read())
    return await work_on(request, function)
