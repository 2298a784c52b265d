import pytest

from executor.worker import LocalWorker
from web.app import create_app


@pytest.fixture
async def http(aiohttp_client, toys, tmp_path):
    environment = toys.environment(tmp_path)
    return await aiohttp_client(create_app(environment, LocalWorker(environment), ["studio"]))
