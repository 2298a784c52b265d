"""`sfumato examples`."""

import json

from sfumato.folders import examples


def list_examples() -> None:
    """List the example workflows. `run`, `check` and `convert` take their names."""
    for name, path in examples().items():
        print(f"{name:24} {json.loads(path.read_bytes())['title']}")
