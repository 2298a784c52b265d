"""Real server processes on loopback."""

import asyncio
import itertools
import os
import stat

import aiohttp
import pytest
from yarl import URL

from benchmarks.serving import kills, rate, scaling
from benchmarks.serving.harness import connect, serving, small_job
from graph.files import stamp
from sfumato import state
from tests.toys import put

CPU = "--device", "cpu"


def test_no_accepted_job_is_lost_to_kills(tmp_path):
    report = kills.survive(tmp_path, kills=2, longest=0.5)
    assert report.accepted > 0
    assert (report.lost, report.damaged) == ([], [])


def test_two_servers_share_a_comfyui_folder_and_change_nothing_in_it(tmp_path):
    names = "temp/old.png", "user/comfyui.db", "output/load_00001_.png", "models/vae/a.pt"
    theirs = [put(tmp_path, name, "theirs") for name in names]
    for path in theirs:
        os.utime(path, (0, 0))
    before = list(map(stamp, theirs))

    async def load(urls):
        colours = itertools.count()
        await asyncio.gather(
            rate.listening(urls[0], itertools.islice(colours, 100), 10),
            rate.polling(urls[1], itertools.islice(colours, 100), 10),
        )
        async with connect(urls[0], "me") as client:
            preview = {"class_type": "PreviewImage", "inputs": {"images": ["2", 0]}}
            await client.run(small_job(0) | {"3": preview})
        return [await rate.succeeded(url, 1000) for url in urls]

    with serving(tmp_path, *CPU) as first, serving(tmp_path, *CPU) as second:
        assert asyncio.run(load([first.url, second.url])) == [101, 100]
    assert (first.process.returncode, second.process.returncode) == (0, 0)
    assert len({path.read_bytes() for path in (tmp_path / "output").iterdir()}) == 201
    assert list(map(stamp, theirs)) == before
    assert all(len(list((tmp_path / name).iterdir())) == 1 for name in ("temp", "user", "models"))


async def test_a_server_that_others_can_reach_makes_a_token(tmp_path):
    with serving(tmp_path, *CPU, env={**os.environ, "SFUMATO_ALLOW_HOST": "studio"}) as server:
        link = URL(server.url)
        async with aiohttp.ClientSession(link.origin()) as http:
            assert (await http.get("/health")).status == 401
            assert (await http.get("/health", params=link.query)).status == 200
    folder = tmp_path / ".sfumato/server-1"
    assert state.own_token(folder) == link.query["token"]
    assert os.name == "nt" or stat.S_IMODE((folder / "token").stat().st_mode) == 0o600
    assert link.query["token"] not in (tmp_path / "server.log").read_text()


def test_each_port_gets_its_own_jobs_back_and_a_lone_server_keeps_them_on_any(tmp_path):
    with state.directory(None, tmp_path, 1) as one, state.directory(None, tmp_path, 2) as two:
        assert one != two
        with pytest.raises(OSError, match="Another server"), state.directory(one, tmp_path, 3):
            pass
    for port, expected in [(2, two), (3, one), (3, one)]:
        with state.directory(None, tmp_path, port) as folder:
            assert folder == expected


def test_two_workers_on_ray_make_a_serial_runs_pictures_though_one_is_killed(tmp_path):
    pytest.importorskip("ray")
    base, *nodes = scaling.lay_out(tmp_path)
    prompts = [scaling.picture_job(seed, 64, 4) for seed in range(6)]
    with serving(base, *CPU, env={**os.environ, "OMP_NUM_THREADS": "1"}) as server:
        serial = asyncio.run(scaling.pictures(server.url, base, prompts))
    assert len(set(serial)) == len(prompts)
    with scaling.local_cluster(nodes) as address, serving(base, *CPU, "--ray", address) as server:
        assert asyncio.run(scaling.pictures(server.url, base, prompts[:4])) == serial[:4]
        assert all(any(node.glob(".sfumato/temp/*/turned.png")) for node in nodes), "both worked"
        rest = scaling.pictures(server.url, base, prompts[4:], scaling.kill_a_worker)
        assert asyncio.run(rest) == serial[4:]
