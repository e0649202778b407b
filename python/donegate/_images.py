"""Sends OCI archives through Ray's object store, so that each node stores one copy."""

import fcntl
import shutil
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

# Bounds the memory that reading or writing an archive takes.
_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class RemoteImage:
    """An archive in the object store. Ray transfers a chunk only to a node that gets it."""

    name: str
    chunks: list[Any]

    @classmethod
    def upload(cls, archive: Path) -> "RemoteImage":
        with archive.open("rb") as file:
            chunks = [ray.put(chunk) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b"")]
        return cls(uuid.uuid4().hex, chunks)


class NodeImageCache:
    """The archives of one call on the current node, which its actors share."""

    def __init__(self, call_id: str) -> None:
        node_id = ray.get_runtime_context().get_node_id()
        self._directory = Path(tempfile.gettempdir(), f"donegate-images-{call_id}-{node_id[:16]}")

    def download(self, image: RemoteImage) -> Path:
        """Returns the archive's path on this node. Only the first caller writes it."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        path = self._directory / f"{image.name}.tar"
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                partial_path = path.with_suffix(".partial")
                with partial_path.open("wb") as file:
                    file.writelines(ray.get(chunk) for chunk in image.chunks)
                partial_path.rename(path)
        return path

    def remove(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
