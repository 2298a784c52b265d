"""`python main.py` serves Sfumato with this folder as the base directory."""

import sys
from pathlib import Path

from sfumato.cli import main

if __name__ == "__main__":
    main(["serve", "--base-directory", str(Path(__file__).parent), *sys.argv[1:]])
