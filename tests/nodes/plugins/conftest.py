import textwrap

import pytest

from sfumato import Runner
from tests.toys import document, put


class Bench:
    """A base directory to put plugins in, and a runner over it."""

    def __init__(self, base):
        self.base = base
        self.runner = Runner(base_directory=base, device="cpu", precision="fp32")
        self.registry = self.runner.environment.registry

    def write(self, name, source):
        return put(self.base / "custom_nodes", name, textwrap.dedent(source))

    def pack(self, source, name="pack.py"):
        """Every class with a FUNCTION becomes a node."""
        listing = "{n: c for n, c in dict(globals()).items() if 'FUNCTION' in dir(c)}"
        return self.write(name, f"{textwrap.dedent(source)}\nNODE_CLASS_MAPPINGS = {listing}\n")

    def run(self, **nodes):
        """Runs for the last node."""
        return self.runner.run(document(**nodes), targets=list(nodes)[-1:])

    def values(self, **nodes):
        return next(iter(self.run(**nodes).values.values()))

    def reports(self):
        self.registry.load_all()
        return {report.name: report for report in self.registry.reports()}


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.runner.close()
