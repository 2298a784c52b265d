"""The editor's page, and the routes that only it needs. Its source is in `web/editor/`."""

from pathlib import Path

from aiohttp import web

from web.page import assets, gallery, library, runs


def add_editor(app: web.Application, base_directory: Path, examples: gallery.Gallery) -> None:
    app[gallery.GALLERY] = examples
    app[library.SHELVES] = library.shelves_in(base_directory)
    for module in (assets, gallery, library, runs):
        app.add_routes(module.routes)
