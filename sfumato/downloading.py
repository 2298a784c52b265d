"""Fetching a file from the Hugging Face hub.

The hub's own `hf_hub_download` throws away what an interrupted download had received.
"""

import glob
import hashlib
import re
import shutil
from pathlib import Path

from filelock import FileLock
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from sfumato.catalogue import Download


def download(entry: Download, target: Path, endpoint: str | None = None) -> None:
    """Shows progress, resumes an earlier attempt, and gives `target` only a whole, checked file."""
    kind = "space" if entry.is_space else None
    url = hf_hub_url(entry.repository, entry.path, repo_type=kind, endpoint=endpoint)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.exists():
            return
        try:
            partial, digest = _fetch(url, target)
        except GatedRepoError as error:
            raise ValueError(
                f"Accept the terms at {entry.page}, then run `hf auth login`."
            ) from error
        except Exception as error:  # The hub passes on the errors of whichever client it uses.
            reason = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"{entry.file_name} could not be downloaded from {entry.page}: {reason}\n"
                "Run the command again to go on from where it stopped."
            ) from error
        if re.fullmatch("[0-9a-f]{64}", digest):  # Large files are tagged with their SHA-256.
            with partial.open("rb") as stream:
                is_intact = hashlib.file_digest(stream, "sha256").hexdigest() == digest
            if not is_intact:
                partial.unlink()
                raise ValueError(f"{entry.file_name} arrived damaged. Run the command again.")
        partial.replace(target)


def _fetch(url: str, target: Path) -> tuple[Path, str]:
    metadata = get_hf_file_metadata(url)
    digest, size = metadata.etag or "", metadata.size
    version = hashlib.sha256(digest.encode()).hexdigest()[:8]
    partial = target.with_name(f".{target.name}.{version}.partial")
    for stale in set(target.parent.glob(f".{glob.escape(target.name)}.*.partial")) - {partial}:
        stale.unlink()
    with partial.open("ab") as stream:
        if size and (missing := size - stream.tell()) > shutil.disk_usage(target.parent).free:
            raise OSError(f"{target.parent} lacks room for {missing / 1e9:.1f} GB more.")
        http_get(
            url,
            stream,
            resume_size=stream.tell(),
            headers=build_hf_headers(),
            expected_size=size,
            displayed_filename=target.name,
        )
    return partial, digest
