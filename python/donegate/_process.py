"""A thread-safe connection to one `donegate batch` process."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from queue import SimpleQueue

from ._types import Report, StrPath


class DonegateError(RuntimeError):
    """donegate failed to run. A job that cannot be evaluated gets an `error` report instead."""


ResultCallback = Callable[[Report | DonegateError], object]


@cache
def binary() -> Path:
    """Returns the path in `DONEGATE_BIN`, or else that of the executable in this package."""
    if override := os.environ.get("DONEGATE_BIN"):
        return Path(override)
    package_files = [file for file in metadata.files("donegate") or [] if file.name == "donegate"]
    # `pip install --target` moves the executable without updating the metadata.
    candidates = [
        *(Path(file.locate()) for file in package_files),
        Path(__file__).parents[1] / "bin/donegate",
    ]
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    raise DonegateError(
        "the donegate executable is missing; reinstall the wheel or set DONEGATE_BIN"
    )


def pack_bundle(criteria: StrPath) -> bytes:
    """Returns a bundle of the file `criteria` and every file that it references."""
    if Path(criteria).suffix == ".gate":
        return Path(criteria).read_bytes()
    with tempfile.TemporaryDirectory() as directory:
        bundle_path = Path(directory, "criteria.gate")
        source = Path(criteria).absolute()
        command = [binary(), "-C", source.parent, "bundle", "pack", source, "-o", bundle_path]
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            raise DonegateError(result.stderr.strip())
        return bundle_path.read_bytes()


class BatchProcess:
    """Uses a reader and a writer thread, so that `submit_lines` never blocks an event loop."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [binary(), "batch", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
            )
        except OSError as cause:
            raise DonegateError(f"cannot start donegate: {cause}") from cause
        self._lock = threading.Lock()
        self._write_queue: SimpleQueue[str | None] = SimpleQueue()
        self._submitted_count = 0
        self._pending_callbacks: dict[int, ResultCallback] = {}
        self._failure: DonegateError | None = None
        self._reader = threading.Thread(target=self._read_reports, daemon=True)
        self._reader.start()
        threading.Thread(target=self._write_requests, daemon=True).start()

    @property
    def has_exited(self) -> bool:
        return self._failure is not None

    def submit_lines(self, lines: Sequence[str], callbacks: Sequence[ResultCallback]) -> None:
        """Calls each of `callbacks` once, on any thread, with the result of its line."""
        with self._lock:
            failure = self._failure
            if failure is None:
                # Match results by line number, since the report of an invalid line has no ID.
                self._pending_callbacks.update(enumerate(callbacks, self._submitted_count + 1))
                self._submitted_count += len(lines)
                self._write_queue.put("".join(lines))
                return
        for callback in callbacks:
            callback(failure)

    def close(self) -> None:
        self._process.terminate()
        if threading.current_thread() is not self._reader:
            self._reader.join()

    def _write_requests(self) -> None:
        assert self._process.stdin is not None
        # If the process has exited, the reader thread reports the error.
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            while (text := self._write_queue.get()) is not None:
                stdin.write(text.encode())
                stdin.flush()

    def _read_reports(self) -> None:
        assert self._process.stdout is not None
        decode = json.JSONDecoder().raw_decode
        try:
            with self._process.stdout as stdout:
                for line in stdout:
                    if line.endswith(b"\n"):
                        raw_report = decode(line.decode())[0]
                        callback = self._pending_callbacks.pop(raw_report["line"])
                        callback(Report(raw_report))
        finally:
            self._fail_pending_jobs()

    def _fail_pending_jobs(self) -> None:
        self._write_queue.put(None)
        status = self._process.wait()
        with self._stderr as stderr:
            stderr.seek(0)
            stderr_text = stderr.read().decode(errors="replace").strip()
        failure = DonegateError(f"donegate batch exited with status {status}: {stderr_text}")
        with self._lock:
            self._failure = failure
        for callback in self._pending_callbacks.values():
            callback(failure)
