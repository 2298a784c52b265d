import base64
import re

import aiohttp
import pytest

from executor.worker import LocalWorker
from sfumato.folders import BUNDLED
from tests.toys import put
from web.app import create_app
from web.page import add_editor
from web.page.gallery import Gallery

TOKEN = "open-sésame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
async def http(aiohttp_client, toys, tmp_path):
    environment = toys.environment(tmp_path)
    app = create_app(environment, LocalWorker(environment), token=TOKEN)
    add_editor(app, tmp_path, Gallery(BUNDLED, lambda workflow: []))
    return await aiohttp_client(app)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer open"}])
async def test_every_route_refuses_a_client_without_the_token(http, headers):
    routes = {(each.method, each.resource.canonical) for each in http.app.router.routes()}
    assert {("POST", "/api/prompt"), ("GET", "/view"), ("GET", "/ws"), ("GET", "/")} <= routes
    for method, path in [*routes, ("GET", "/unknown")]:
        reply = await http.request(method, re.sub("{.*?}", "x", path), headers=headers)
        assert reply.status == 401, path
    with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
        await http.ws_connect("/api/ws?token=", headers=headers)


async def test_the_token_goes_in_a_header_the_query_or_the_address(http):
    basic = {"Authorization": "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()}
    for options in ({"headers": BEARER}, {"params": {"token": TOKEN}}, {"headers": basic}):
        assert (await http.get("/api/queue", **options)).status == 200
        socket = await http.ws_connect("/ws", **options)
        assert (await socket.receive_json())["type"] == "status"
    assert (await http.get("/queue", headers={"Authorization": "Basic é"})).status == 401
    assert (await http.get("/queue")).status == 401


@pytest.mark.parametrize("by_link", [True, False])
async def test_a_browser_signs_in_once_for_pictures_and_the_socket(http, tmp_path, by_link):
    put(tmp_path, "output/a.png", "picture")
    assert 'action="sfumato/login"' in await (await http.get("/")).text()
    assert (await http.post("/sfumato/login", data={"token": "wrong"})).status == 401
    if by_link:
        reply = await http.get("/", params={"token": TOKEN})
    else:
        reply = await http.post("/sfumato/login", data={"token": f"{TOKEN}\n"})
    assert reply.url.path_qs == "/"
    (cookie,) = reply.history[0].cookies.values()
    assert cookie["httponly"] and cookie["samesite"] == "Lax" and TOKEN not in cookie.value
    assert await (await http.get("/view?filename=a.png")).read() == b"picture"
    assert (await (await http.ws_connect("/ws")).receive_json())["type"] == "status"
    elsewhere = {"Origin": "http://127.0.0.1:1"}
    assert (await http.post("/interrupt", headers=elsewhere)).status == 403


async def test_a_stranger_cannot_send_a_large_form(http):
    assert (await http.post("/sfumato/login", data={"token": "x" * 5000})).status == 413
