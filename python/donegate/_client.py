"""The synchronous and asyncio API."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from queue import SimpleQueue
from typing import Self, TypeVar

from ._process import BatchProcess, DonegateError, ResultCallback
from ._types import Criteria, Job, Preflight, Report, StrPath, build_request, encode_json_line

JobResult = Report | DonegateError
FutureT = TypeVar("FutureT")


class Client:
    """A persistent `donegate batch` process, started on first use and restarted if it exits.

    `jobs` is the number of concurrent evaluations, by default one per core. `flags` are additional
    arguments of `donegate batch`, such as `["--timeout", "5m", "--allow-port", "5432"]`.
    A client can be shared by threads and tasks. A forked or unpickled copy starts its own process.
    """

    def __init__(self, *, jobs: int | None = None, flags: Sequence[str] = ()) -> None:
        if isinstance(flags, str):
            raise TypeError("flags must be a sequence of arguments, not str")
        job_flags = [] if jobs is None else ["--jobs", str(jobs)]
        self._flags = [*job_flags, *flags]
        self._max_pending = max(512, 4 * (jobs or os.cpu_count() or 1))
        self._reset_process()

    def check(
        self, workspace: StrPath, criteria: Criteria, *, base: StrPath | None = None
    ) -> Report:
        """Evaluates the directory `workspace` against `criteria`."""
        return next(self.check_many([Job(workspace, base=base)], criteria))

    def check_many(
        self, jobs: Iterable[Job | StrPath], criteria: Criteria | None = None
    ) -> Iterator[Report]:
        """Evaluates jobs or directories in parallel, and yields their reports in input order.

        `jobs` is read lazily, a few hundred items ahead of the consumed reports.
        """

        def create_future() -> tuple[SimpleQueue[JobResult], ResultCallback]:
            queue: SimpleQueue[JobResult] = SimpleQueue()
            return queue, queue.put

        for queue in self._submit_jobs(jobs, criteria, create_future):
            yield _unwrap_report(queue.get())

    def preflight(self, solution: Job, criteria: Criteria | None = None) -> Preflight:
        """Proves a task: `solution` must be complete, and its `base` directory incomplete."""
        if solution.base is None:
            raise ValueError("solution.base must be the directory where rollouts start")
        base = replace(
            solution, workspace=None, archive=None, patch="", result=None, submission=None
        )
        base_report, solution_report = self.check_many([base, solution], criteria)
        is_valid = base_report.verdict == "incomplete" and solution_report.complete
        return Preflight(is_valid, base_report, solution_report)

    async def acheck(
        self, workspace: StrPath, criteria: Criteria, *, base: StrPath | None = None
    ) -> Report:
        """The asyncio version of `check`."""
        job = Job(workspace, base=base)
        [report] = [report async for report in self.acheck_many([job], criteria)]
        return report

    async def acheck_many(
        self, jobs: Iterable[Job | StrPath], criteria: Criteria | None = None
    ) -> AsyncIterator[Report]:
        """The asyncio version of `check_many`."""
        loop = asyncio.get_running_loop()

        def create_future() -> tuple[asyncio.Future[JobResult], ResultCallback]:
            future: asyncio.Future[JobResult] = loop.create_future()

            def resolve_future(result: JobResult) -> None:
                if not future.cancelled():
                    future.set_result(result)

            def deliver_result(result: JobResult) -> None:
                with suppress(RuntimeError):  # The event loop is closed, so no task awaits this.
                    loop.call_soon_threadsafe(resolve_future, result)

            return future, deliver_result

        for future in self._submit_jobs(jobs, criteria, create_future):
            yield _unwrap_report(await future)

    def close(self) -> None:
        """Terminates the process and its jobs. Pending calls raise `DonegateError`."""
        if self._finalizer is not None:
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[list[str], int]:
        return self._flags, self._max_pending

    def __setstate__(self, state: tuple[list[str], int]) -> None:
        self._flags, self._max_pending = state
        self._reset_process()

    def _reset_process(self) -> None:
        self._lock = threading.Lock()
        self._process: BatchProcess | None = None
        self._finalizer: Callable[[], object] | None = None
        _clients.add(self)

    def _ensure_process(self) -> BatchProcess:
        with self._lock:
            if self._process is None or self._process.has_exited:
                self._process = BatchProcess(self._flags)
                self._finalizer = weakref.finalize(
                    self, _close_if_owner, self._process, os.getpid()
                )
            return self._process

    def _submit_jobs(
        self,
        jobs: Iterable[Job | StrPath],
        criteria: Criteria | None,
        create_future: Callable[[], tuple[FutureT, ResultCallback]],
    ) -> Iterator[FutureT]:
        """Yields a future for each job in order, with at most `_max_pending` submitted ahead."""
        if isinstance(jobs, str):
            raise TypeError("jobs must be an iterable of jobs or directories, not str; use check()")
        lines = (
            encode_json_line(build_request(job, index, criteria)) for index, job in enumerate(jobs)
        )
        # Submitting in chunks wakes the writer thread less often.
        chunk_size = self._max_pending // 2
        pending: deque[FutureT] = deque()
        while True:
            if len(pending) <= chunk_size and (chunk := list(islice(lines, chunk_size))):
                futures, callbacks = zip(*(create_future() for _ in chunk), strict=True)
                self._ensure_process().submit_lines(chunk, callbacks)
                pending.extend(futures)
            if not pending:
                return
            yield pending.popleft()


def _unwrap_report(result: JobResult) -> Report:
    if isinstance(result, DonegateError):
        raise DonegateError(*result.args)
    return result


def _close_if_owner(process: BatchProcess, owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        process.close()


def _reset_clients_after_fork() -> None:
    for client in list(_clients):
        client._reset_process()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()
os.register_at_fork(after_in_child=_reset_clients_after_fork)
