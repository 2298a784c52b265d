"""Answers that may list 100,000 jobs. Written at once, they would stall every client and job."""

import asyncio
import json
import time
from collections.abc import Iterable, Iterator

from aiohttp import web

SLICE_SECONDS = 0.005


def json_array(items: Iterable[object]) -> Iterator[str]:
    return _enclosed("[", map(json.dumps, items), "]")


def json_object(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    return _enclosed("{", (json.dumps({key: value})[1:-1] for key, value in fields), "}")


async def streamed(request: web.Request, pieces: Iterator[str]) -> web.StreamResponse:
    """JSON text, made a slice at a time and no faster than the client reads it."""
    response = web.StreamResponse(headers={"Content-Type": "application/json; charset=utf-8"})
    await response.prepare(request)
    while request.method != "HEAD" and (text := "".join(_slice(pieces))):
        await response.write(text.encode())
        # A request takes several turns of the loop, and should not wait a slice for each.
        for _ in range(5):
            await asyncio.sleep(0)
    return response


def _enclosed(opening: str, entries: Iterable[str], closing: str) -> Iterator[str]:
    yield opening
    for index, entry in enumerate(entries):
        yield f", {entry}" if index else entry
    yield closing


def _slice(pieces: Iterator[str]) -> Iterator[str]:
    end = time.perf_counter() + SLICE_SECONDS
    for piece in pieces:
        yield piece
        if time.perf_counter() > end:
            return
