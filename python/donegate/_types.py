"""The request and report types of `donegate batch`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypedDict

StrPath = str | os.PathLike[str]

Criteria = StrPath | Mapping[str, Any]
"""The path of a criteria file or a bundle, or the fields of `donegate.toml`."""

# A job's line may have 16 MiB, including its other fields.
_MAX_PATCH_BYTES = 15 << 20


def _convert_to_json(value: Criteria) -> object:
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


_encode_json = json.JSONEncoder(default=_convert_to_json, separators=(",", ":")).encode


def _make_absolute(path: StrPath) -> str:
    """Resolves `path` here, since the batch process does not follow the caller's `chdir`."""
    text = os.fspath(path)
    if not text or text.startswith("/"):
        return text
    return str(Path.cwd() / text)


def _resolve_if_path(value: Criteria | None) -> Criteria | None:
    """Makes a path absolute. Returns a git revision, registry reference or mapping unchanged."""
    if not isinstance(value, str | os.PathLike):
        return value
    text = os.fspath(value)
    if text.startswith("/") or Path(text).exists():
        return _make_absolute(text)
    return text


class Limits(TypedDict, total=False):
    """Bounds on each check. A size is a number of bytes, or text such as `"2GiB"`."""

    memory: int | str
    disk: int | str
    processes: int
    open_files: int


@dataclass(frozen=True, slots=True)
class Job:
    """One workspace to evaluate: a directory, a tar archive of one, or a patch on `base`."""

    workspace: StrPath | None = None
    criteria: Criteria | None = None
    """Defaults to the `criteria` argument of the call."""
    id: str | int | None = None
    """Defaults to the job's index in the call."""
    base: StrPath | None = None
    """The original files, for all protections: a directory outside the workspace, or a commit."""
    result: str | None = None
    """The worker's result, for `require_result`."""
    submission: Any = None
    """The output to validate against `output_schema` and `assertions`."""
    archive: StrPath | None = None
    patch: str | None = None
    """A unified diff against the directory `base`. An empty one evaluates the base itself."""
    params: Mapping[str, str | int | bool] | None = None
    """The values of the criteria's parameters."""
    timeout: float | str | None = None
    """The timeout of each check, in seconds or as text such as `"5m"`."""
    limits: Limits | None = None
    metadata: Any = None
    """Any JSON value, which the report repeats."""
    root: StrPath | None = None
    """The root file system: a directory, an OCI archive, or an image in a registry."""
    mount: Sequence[str] | None = None
    """Each entry is `SOURCE:TARGET`."""
    workspace_path: str | None = None
    """The path at which checks see the workspace."""


def _limit_patch(patch: str | None) -> str | None:
    """Replaces an oversized patch with invalid text. It then scores 0, and is no error."""
    if patch and len(_encode_json(patch)) > _MAX_PATCH_BYTES:
        return f"the patch exceeds {_MAX_PATCH_BYTES} bytes"
    return patch


def get_job_fields(job: Job) -> dict[str, Any]:
    """Returns the non-null fields of `job`, unchanged."""
    values = {field.name: getattr(job, field.name) for field in fields(Job)}
    return {name: value for name, value in values.items() if value is not None}


def build_request(job: Job | StrPath, index: int, criteria: Criteria | None) -> dict[str, Any]:
    """Returns the non-null fields of `job`, with defaults applied and absolute paths."""
    if not isinstance(job, Job):
        return {
            "id": index,
            "workspace": _make_absolute(job),
            "criteria": _resolve_if_path(criteria),
        }
    if isinstance(job.mount, str):
        raise TypeError("mount must be a sequence of SOURCE:TARGET entries, not str")
    request = get_job_fields(job) | {
        "id": index if job.id is None else job.id,
        "workspace": job.workspace and _make_absolute(job.workspace),
        "archive": job.archive and _make_absolute(job.archive),
        "criteria": _resolve_if_path(criteria if job.criteria is None else job.criteria),
        "base": _resolve_if_path(job.base),
        "patch": _limit_patch(job.patch),
        "root": _resolve_if_path(job.root),
        "mount": job.mount and [_make_absolute(entry) for entry in job.mount],
    }
    return {name: value for name, value in request.items() if value is not None}


def encode_json_line(value: Mapping[str, Any]) -> str:
    return _encode_json(value) + "\n"


@dataclass(frozen=True, slots=True)
class TestResults:
    """The tests that a check ran. The lists have the names that its runner reported."""

    passed: int
    failed: int
    skipped: int
    passing: list[str]
    failing: list[str]
    skipping: list[str]


@dataclass(frozen=True, slots=True)
class Violation:
    """An unmet completion condition."""

    code: str
    subject: str
    message: str


@dataclass(frozen=True, slots=True)
class CheckReport:
    """The result of one check."""

    id: str
    engine: Literal["compiled", "wrapped", "module"]
    status: Literal["pass", "fail", "timeout", "crash", "error", "skipped"]
    required: bool
    exit_code: int | None
    signal: int | None
    stdout: str
    stderr: str
    truncated: bool
    duration_ms: float
    reason: str | None
    weight: float = 1.0
    cpu_ms: float | None = None
    peak_memory_bytes: int | None = None
    tests: TestResults | None = None


def _parse_check(raw: dict[str, Any]) -> CheckReport:
    values = {field.name: raw[field.name] for field in fields(CheckReport) if field.name in raw}
    if tests := values.get("tests"):
        # The report omits an empty list.
        values["tests"] = TestResults(*(tests.get(field.name, []) for field in fields(TestResults)))
    return CheckReport(**values)


@dataclass(frozen=True, slots=True, repr=False)
class Report:
    """The result of one evaluation. It is truthy only if the goal is complete."""

    raw: dict[str, Any]
    """The whole report, as `donegate batch` wrote it."""

    @property
    def id(self) -> str | int:
        job_id: str | int = self.raw["id"]
        return job_id

    @property
    def verdict(self) -> Literal["complete", "incomplete", "error"]:
        verdict: Literal["complete", "incomplete", "error"] = self.raw["verdict"]
        return verdict

    @property
    def complete(self) -> bool:
        return self.verdict == "complete"

    @property
    def reward(self) -> float | None:
        """1 or 0; None if the verdict is `error`, which is not the agent's failure."""
        return None if self.verdict == "error" else float(self.complete)

    @property
    def score(self) -> float | None:
        """The weighted share of the checks that passed; None if the verdict is `error`."""
        score: float | None = self.raw.get("score")
        return score

    @property
    def metadata(self) -> Any:  # noqa: ANN401
        """The job's `metadata`."""
        return self.raw.get("metadata")

    @property
    def sandbox(self) -> Literal["namespaces", "landlock", "wasi", "none"]:
        """The tier that ran the checks: `wasi` if they needed no jail."""
        tier: Literal["namespaces", "landlock", "wasi", "none"] = self.raw["sandbox"]
        return tier

    @property
    def violations(self) -> list[Violation]:
        return [Violation(**violation) for violation in self.raw["violations"]]

    @property
    def owed(self) -> list[str]:
        """The unmet completion conditions, or the errors that prevented the evaluation."""
        return list(self.raw["owed"])

    @property
    def checks(self) -> list[CheckReport]:
        return [_parse_check(check) for check in self.raw["checks"]]

    def __bool__(self) -> bool:
        return self.complete

    def __repr__(self) -> str:
        return f"Report(id={self.id!r}, verdict={self.verdict!r}, owed={self.owed!r})"


@dataclass(frozen=True, slots=True)
class Preflight:
    """The reports of a task's base and solution. It is truthy only if the task is valid."""

    valid: bool
    """Whether the base is incomplete and the solution is complete."""
    base: Report
    solution: Report

    def __bool__(self) -> bool:
        return self.valid
