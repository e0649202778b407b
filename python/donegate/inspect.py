"""A scorer for Inspect AI: `pip install 'donegate[inspect]'`."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox

from ._client import Client
from ._process import DonegateError, pack_bundle
from ._types import Criteria, Job, Report, StrPath, encode_json_line, get_job_fields

__all__ = ["gate"]


@scorer(metrics=[accuracy(), stderr()])
def gate(
    criteria: Criteria | Callable[[TaskState], Criteria],
    *,
    workspace: Callable[[TaskState], StrPath] | None = None,
    base: str | None = None,
    flags: Sequence[str] = (),
    job: Callable[[TaskState], Job] | None = None,
    partial_credit: bool = False,
) -> Scorer:
    """Scores a sample correct if its workspace meets `criteria`.

    The workspace is the working directory of the sample's sandbox, which needs `donegate` on its
    `PATH`, or the local directory that `workspace` returns. A sample whose verdict is `error` is
    unscored. `flags` are arguments of `donegate batch`.

    `job` returns further fields, such as `params` or `root`. If it has a `workspace`, an `archive`
    or a `patch`, it is evaluated locally; otherwise its paths are those of the sandbox. With
    `partial_credit`, the value is the report's `score`.
    """
    client = Client(flags=flags)
    pack_cached = cache(pack_bundle)

    async def score(state: TaskState, target: Target) -> Score:
        sample_job = Job() if job is None else job(state)
        sample_criteria = sample_job.criteria or (
            criteria(state) if callable(criteria) else criteria
        )
        sample_job = replace(
            sample_job,
            workspace=sample_job.workspace if workspace is None else workspace(state),
            base=sample_job.base or base,
            result=sample_job.result or state.output.completion,
        )
        if (sample_job.workspace, sample_job.archive, sample_job.patch) != (None, None, None):
            [report] = [
                report async for report in client.acheck_many([sample_job], sample_criteria)
            ]
        else:
            portable_criteria: Mapping[str, Any] | bytes
            if isinstance(sample_criteria, Mapping):
                portable_criteria = sample_criteria
            else:
                portable_criteria = await asyncio.to_thread(pack_cached, Path(sample_criteria))
            request = {
                "id": 0,
                **get_job_fields(sample_job),
                "workspace": ".",
                "criteria": portable_criteria,
            }
            report = await _evaluate_in_sandbox(request, flags)
        explanation = "\n".join(report.owed) or "complete"
        if report.score is None:
            return Score.unscored(explanation=explanation, metadata=report.raw)
        grade = CORRECT if report.complete else INCORRECT
        value = report.score if partial_credit else grade
        return Score(value=value, explanation=explanation, metadata=report.raw)

    return score


async def _evaluate_in_sandbox(request: dict[str, Any], flags: Sequence[str]) -> Report:
    mktemp_result = await sandbox().exec(["mktemp", "-d"])
    if not mktemp_result.success:
        raise DonegateError(
            f"cannot create a temporary directory in the sandbox: {mktemp_result.stderr}"
        )
    directory = mktemp_result.stdout.strip()
    try:
        if isinstance(bundle := request["criteria"], bytes):
            request["criteria"] = f"{directory}/criteria.gate"
            await sandbox().write_file(request["criteria"], bundle)
        # Write the report to a file, since Inspect silently truncates long output.
        script = 'exec donegate batch --jobs 1 "$@" >"$0/report.json"'
        batch_result = await sandbox().exec(
            ["sh", "-c", script, directory, *flags],
            input=encode_json_line(request),
            timeout_retry=False,
        )
        if report_json := await sandbox().read_file(f"{directory}/report.json"):
            return Report(json.loads(report_json))
        raise DonegateError(f"donegate did not run in the sandbox: {batch_result.stderr.strip()}")
    finally:
        await sandbox().exec(["rm", "-rf", directory])
