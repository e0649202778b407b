import math
from collections.abc import Callable
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, Scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

from donegate import Job
from donegate.inspect import gate

pytestmark = pytest.mark.usefixtures("loopback_only")

MODEL = "mockllm/model"


def run_eval(
    sample_ids: list[str], replies: list[ModelOutput], scorer: Scorer, log_directory: Path
) -> EvalLog:
    for reply in replies:
        # Otherwise the mock model downloads a tokenizer to count tokens.
        reply.usage = ModelUsage()
    task = inspect_ai.Task(
        dataset=[Sample("Write the value to value.txt", id=sample_id) for sample_id in sample_ids],
        solver=[use_tools(bash()), generate()],
        scorer=scorer,
        sandbox="local",
    )
    model = get_model(MODEL, custom_outputs=replies, memoize=False)
    [log] = inspect_ai.eval(
        task, model=model, max_samples=1, log_dir=str(log_directory), display="none"
    )
    assert log.status == "success", log.error
    return log


def get_scores(log: EvalLog) -> dict[str | int, Score]:
    return {sample.id: (sample.scores or {})["gate"] for sample in log.samples or []}


def get_accuracy(log: EvalLog) -> float:
    assert log.results is not None
    return log.results.scores[0].metrics["accuracy"].value


def test_gate_scores_the_sandbox_workspace(criteria_file: Path, tmp_path: Path) -> None:
    replies = []
    for value in [42, 41]:
        call = ModelOutput.for_tool_call(MODEL, "bash", {"command": f"echo {value} >value.txt"})
        replies += [call, ModelOutput.from_content(MODEL, "Done.")]
    log = run_eval(["a", "b"], replies, gate(criteria_file), tmp_path / "logs")
    scores_by_value = {str(score.value): score for score in get_scores(log).values()}
    assert scores_by_value.keys() == {"C", "I"}
    assert scores_by_value["I"].explanation == "check value: exit status 1, expected 0"
    assert get_accuracy(log) == 0.5


def test_gate_leaves_a_sample_with_an_error_verdict_unscored(
    create_workspace: Callable[[str, str], Path], criteria_file: Path, tmp_path: Path
) -> None:
    create_workspace("passing", "42")
    create_workspace("failing", "41")
    sample_ids = ["passing", "failing", "absent"]
    scorer = gate(criteria_file, workspace=lambda state: tmp_path / str(state.sample_id))
    replies = [ModelOutput.from_content(MODEL, "Done.") for _ in sample_ids]
    log = run_eval(sample_ids, replies, scorer, tmp_path / "logs")
    scores = get_scores(log)
    assert (scores["passing"].value, scores["failing"].value) == ("C", "I")
    assert math.isnan(scores["absent"].as_float())
    assert get_accuracy(log) == 0.5


def test_gate_with_a_patch_job_gives_partial_credit(
    create_workspace: Callable[[str, str], Path], create_patch: Callable[[str], str], tmp_path: Path
) -> None:
    base = create_workspace("base", "0\n")
    checks = [{"run": "grep -q 4 value.txt"}, {"run": "grep -qx 42 value.txt", "weight": 3}]
    scorer = gate(
        {"check": checks},
        job=lambda state: Job(patch=state.output.completion, base=base),
        partial_credit=True,
    )
    patches = [create_patch("42"), create_patch("41"), "I cannot solve this."]
    replies = [ModelOutput.from_content(MODEL, patch) for patch in patches]
    log = run_eval(["a", "b", "c"], replies, scorer, tmp_path / "logs")
    assert sorted(score.as_float() for score in get_scores(log).values()) == [0, 0.25, 1]
