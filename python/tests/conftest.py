"""These tests run against the installed wheel; `cargo test --test e2e python` sets that up."""

import socket
from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def create_workspace(tmp_path: Path) -> Callable[[str, str], Path]:
    """Returns a function that creates the workspace `name`, with `content` in `value.txt`."""

    def create(name: str, content: str) -> Path:
        directory = tmp_path / name
        directory.mkdir()
        (directory / "value.txt").write_text(content)
        return directory

    return create


@pytest.fixture
def criteria_file(tmp_path: Path) -> Path:
    """Criteria that require `42` in `value.txt`."""
    criteria_path = tmp_path / "task" / "criteria.toml"
    criteria_path.parent.mkdir()
    criteria_path.write_text('[[check]]\nid = "value"\nrun = "grep -qx 42 value.txt"\n')
    return criteria_path


@pytest.fixture
def loopback_only() -> None:
    """Ray and Inspect contact external hosts on their own, so require that there is no route."""
    interfaces = [name for _, name in socket.if_nameindex()]
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert "lo" in interfaces and not routes, "run this in a network namespace with only loopback"


@pytest.fixture
def create_patch() -> Callable[[str], str]:
    """Returns a function that creates the diff from `0` to `value` in `value.txt`."""
    return lambda value: f"--- a/value.txt\n+++ b/value.txt\n@@ -1 +1 @@\n-0\n+{value}\n"
