"""What became of each plugin."""

import asyncio

from aiohttp import web

from graph.catalogue import Catalogue, plugin_reports, prepared
from web.backend import BACKEND

routes = web.RouteTableDef()


@routes.get("/sfumato/plugins")
async def plugins(request: web.Request) -> web.Response:
    registry = await asyncio.to_thread(prepared, request.app[BACKEND].environment.registry)
    return web.json_response([report._asdict() for report in plugin_reports(registry)])


async def start_loading(app: web.Application) -> None:
    if isinstance(registry := app[BACKEND].environment.registry, Catalogue):
        await asyncio.to_thread(registry.start)
