import io

import aiohttp
import pytest
from PIL import Image

from graph.files import stamp
from tests.toys import put


async def upload(http, name, data, **fields):
    form = aiohttp.FormData(fields, quote_fields=False)
    form.add_field("image", data, filename=name)
    return await http.post("/upload/image", data=form)


async def test_an_upload_replaces_a_file_only_when_told_to(http, tmp_path):
    names = [
        (await (await upload(http, "a.png", data, subfolder="x")).json())["name"]
        for data in (b"one", b"two", b"one", b"two")
    ]
    assert names == ["a.png", "a (1).png", "a.png", "a (1).png"]
    path = tmp_path / "input/x/a.png"
    before = stamp(path)
    await upload(http, "a.png", b"one", subfolder="x", overwrite="true")
    assert stamp(path) == before, "equal bytes keep results cached"
    await upload(http, "a.png", b"new", subfolder="x", overwrite="true")
    assert path.read_bytes() == b"new"
    assert (await upload(http, "b.png", b"", subfolder="x/a.png")).status == 400


@pytest.mark.parametrize(
    ("name", "fields"),
    [("../kept", {}), ("kept", {"subfolder": ".."}), ("kept", {"type": "checkpoints"})],
)
async def test_no_request_leaves_its_folder(http, tmp_path, name, fields):
    kept = put(tmp_path, "kept", "safe")
    assert (await upload(http, name, b"x", overwrite="1", **fields)).status == 400
    assert (await http.get("/view", params={"filename": name, **fields})).status == 400
    assert (list(tmp_path.iterdir()), kept.read_text()) == ([kept], "safe")


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", "bare"])
async def test_an_upload_is_never_served_as_a_page(http, name):
    await upload(http, name, b"<script></script>")
    headers = (await http.get("/view", params={"filename": name, "type": "input"})).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment"
    assert headers["X-Content-Type-Options"] == "nosniff"


async def test_a_picture_can_be_viewed_converted(http):
    file = io.BytesIO()
    Image.new("RGBA", (4, 4), (10, 20, 30, 40)).save(file, "PNG")
    await upload(http, "a.png", file.getvalue(), type="temp")

    async def view(**query):
        reply = await http.get("/view", params={"filename": "a.png [temp]", **query})
        return Image.open(io.BytesIO(await reply.read()))

    assert (await view(channel="rgb")).getpixel((0, 0)) == (10, 20, 30)
    assert (await view(channel="a")).getpixel((0, 0)) == (0, 0, 0, 40)
    assert (await view(preview="webp;50")).format == "WEBP"
    assert (await http.get("/view?filename=absent.png")).status == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8188", "Origin": "http://localhost:8188"}, 200),
        ({"Host": "[::1]:8188"}, 200),
        ({"Host": "Studio"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost:8188", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
async def test_other_sites_are_kept_out(http, headers, status):
    assert (await http.get("/api/queue", headers=headers)).status == status


async def test_a_name_with_no_room_for_a_number_is_refused_and_its_file_kept(http, tmp_path):
    name = "a" * 251 + ".png"
    assert [(await upload(http, name, data)).status for data in (b"one", b"two")] == [200, 400]
    assert (tmp_path / "input" / name).read_bytes() == b"one"
