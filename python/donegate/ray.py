"""Evaluation on a Ray cluster: `pip install 'donegate[ray]'`."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import ray
from ray.util import ActorPool
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ._client import Client
from ._images import NodeImageCache, RemoteImage
from ._process import DonegateError, pack_bundle
from ._types import Criteria, Job, Report, StrPath, build_request

__all__ = ["check_many"]

# A job only reads its workspace, so Ray may safely retry it. Until Ray marks a lost node as
# dead, each failed connection to it uses one retry, so a single node loss takes about 8.
_MAX_TASK_RETRIES = 32

# How long the end of a call waits for the nodes to remove their copies of the images.
_CLEANUP_TIMEOUT_SECONDS = 10

# Ray ignores soft node affinity for an actor that requests no resources, and picks a random node.
_ACTOR_MEMORY_BYTES = 1 << 20


@dataclass(frozen=True)
class _RemoteJob:
    job: Job
    archive: bytes | None
    """The bytes of `job.archive`, which need not be on a shared disk."""
    image: RemoteImage | None
    """The content of `job.root`, if it is an archive."""


class _Evaluator:
    """An actor that owns one `donegate batch` process."""

    def __init__(
        self, criteria: bytes | Mapping[str, Any] | None, flags: Sequence[str], call_id: str
    ) -> None:
        self._images = NodeImageCache(call_id)
        self._client = Client(jobs=1, flags=flags)
        self._criteria = criteria
        self._directory = tempfile.TemporaryDirectory(prefix="donegate-")
        self._bundle_path = Path(self._directory.name, "criteria.gate")
        if isinstance(criteria, bytes):
            self._bundle_path.write_bytes(criteria)

    @ray.method(max_task_retries=_MAX_TASK_RETRIES, retry_exceptions=[DonegateError])
    def evaluate_jobs(self, remote_jobs: list[_RemoteJob]) -> list[Report]:
        jobs = []
        for index, remote_job in enumerate(remote_jobs):
            job = remote_job.job
            if remote_job.image is not None:
                job = replace(job, root=self._images.download(remote_job.image))
            if remote_job.archive is not None:
                archive = Path(self._directory.name, f"{index}.tar")
                archive.write_bytes(remote_job.archive)
                job = replace(job, archive=archive)
            jobs.append(job)
        criteria = self._bundle_path if isinstance(self._criteria, bytes) else self._criteria
        return list(self._client.check_many(jobs, criteria))

    def remove_images(self) -> None:
        self._images.remove()


def check_many(
    jobs: Iterable[Job | StrPath],
    criteria: Criteria | None = None,
    *,
    flags: Sequence[str] = (),
    root: StrPath | None = None,
    actors_per_node: int | None = None,
    chunk: int = 8,
) -> Iterator[Report]:
    """Evaluates jobs across the cluster, and yields exactly one report for each, as they finish.

    A `workspace`, a `base` and the source of a mount must exist on every node; the caller reads
    and sends an `archive`. A criteria file is packed into a bundle. That bundle, and each `root`
    that is an OCI archive, is copied once to each node. `root` applies to jobs that have none.
    Each node runs `actors_per_node` actors, by default one per CPU. An actor receives `chunk` jobs
    per call.
    """
    if chunk < 1:
        raise ValueError(f"chunk must be at least 1, not {chunk}")
    portable_criteria = criteria if isinstance(criteria, Mapping | None) else pack_bundle(criteria)
    # Restarted actors need this reference, so it must outlive the last job.
    criteria_ref = ray.put(portable_criteria)
    call_id = uuid.uuid4().hex
    actors: list[Any] = [
        # An actor reserves no CPU, so that it can restart on a cluster whose CPUs are all in use.
        ray.remote(_Evaluator)
        .options(
            num_cpus=0, memory=_ACTOR_MEMORY_BYTES, max_restarts=-1, scheduling_strategy=strategy
        )
        .remote(criteria_ref, flags, call_id)
        for strategy in _build_scheduling_strategies(actors_per_node)
    ]
    pool = ActorPool(actors)
    upload_image = cache(RemoteImage.upload)
    remote_jobs = (
        _build_remote_job(job, index, root, upload_image) for index, job in enumerate(jobs)
    )
    try:
        while True:
            while pool.has_free() and (job_chunk := list(islice(remote_jobs, chunk))):
                pool.submit(
                    lambda actor, job_chunk: actor.evaluate_jobs.remote(job_chunk), job_chunk
                )
            if not pool.has_next():
                return
            yield from pool.get_next_unordered()
    finally:
        if upload_image.cache_info().currsize > 0 and ray.is_initialized():
            removals = [actor.remove_images.remote() for actor in actors]
            ray.wait(removals, num_returns=len(removals), timeout=_CLEANUP_TIMEOUT_SECONDS)


def _build_scheduling_strategies(
    actors_per_node: int | None,
) -> list[NodeAffinitySchedulingStrategy]:
    """Returns a soft node affinity per actor. Ray restarts it on another node if that one fails."""
    strategies = []
    for node in ray.nodes():
        cpu_count = int(node["Resources"].get("CPU", 0))
        if node["Alive"] and cpu_count > 0:
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            strategies += [strategy] * (actors_per_node or cpu_count)
    if not strategies:
        raise DonegateError("no live node of the Ray cluster has a CPU; start a worker")
    return strategies


def _build_remote_job(
    source: Job | StrPath,
    index: int,
    default_root: StrPath | None,
    upload_image: Callable[[Path], RemoteImage],
) -> _RemoteJob:
    job = source if isinstance(source, Job) else Job(source)
    job = Job(**build_request(replace(job, root=job.root or default_root), index, None))
    archive = image = None
    # On an error the path is sent, so that donegate produces the job's `error` report.
    with suppress(OSError):
        if job.root is not None and Path(job.root).is_file():
            image = upload_image(Path(job.root))
    with suppress(OSError):
        if job.archive is not None:
            archive = Path(job.archive).read_bytes()
    return _RemoteJob(job, archive, image)
