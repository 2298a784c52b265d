"""Serves the description of the API, which is kept by hand in `openapi.yaml`."""

import asyncio
from functools import cache
from importlib import resources
from typing import Any

import yaml
from aiohttp import web

routes = web.RouteTableDef()


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(document))


@cache
def document() -> Any:
    return yaml.safe_load(resources.files("web").joinpath("openapi.yaml").read_bytes())
