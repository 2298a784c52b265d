import sys
from pathlib import Path

# `python -m` puts the current folder first, and a ComfyUI folder has a `nodes` of its own.
if not Path("sfumato", "__main__.py").exists() and sys.path[0] == str(Path.cwd()):
    del sys.path[0]

from sfumato.cli import main

main()
