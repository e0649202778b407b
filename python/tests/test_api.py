import asyncio
import io
import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

import donegate
from donegate import Client, DonegateError, Job

WorkspaceFactory = Callable[[str, str], Path]

EXPECT_42 = {"check": [{"id": "value", "run": "cat value.txt", "expect_stdout": "42"}]}
SLOW_CRITERIA = {"check": [{"run": "sleep 60"}]}


def list_child_pids() -> set[int]:
    tasks = Path("/proc/self/task").glob("*/children")
    return {int(pid) for task in tasks for pid in task.read_text().split()}


def test_binary_returns_the_executable_installed_by_the_wheel() -> None:
    assert donegate.binary() == Path(sys.prefix, "bin", "donegate").resolve()
    assert Path(donegate.__file__).is_relative_to(sys.prefix)
    version_output = subprocess.check_output([donegate.binary(), "--version"], text=True)
    assert version_output.split() == ["donegate", metadata.version("donegate")]


def test_check_reports_verdict_reward_and_check_output(create_workspace: WorkspaceFactory) -> None:
    passed = donegate.check(create_workspace("passing", "42"), EXPECT_42)
    assert (bool(passed), passed.verdict, passed.reward, passed.owed) == (True, "complete", 1, [])
    failed = donegate.check(create_workspace("failing", "41"), EXPECT_42)
    assert (bool(failed), failed.verdict, failed.reward) == (False, "incomplete", 0)
    [check] = failed.checks
    assert (check.id, check.status, check.exit_code, check.stdout) == ("value", "fail", 0, "41")


def test_check_many_gives_no_reward_for_invalid_jobs(
    create_workspace: WorkspaceFactory, tmp_path: Path
) -> None:
    passing_workspace = create_workspace("passing", "42")
    jobs = [
        Job(tmp_path / "absent"),
        Job(passing_workspace, {"check": [{"rnu": "true"}]}),
        Job(passing_workspace, {"check": [{"run": "true", "timeout": float("nan")}]}),
        Job(""),
        Job(passing_workspace, id="last"),
    ]
    *errors, last = donegate.check_many(jobs, EXPECT_42)
    assert [report.reward for report in errors] == [None] * 4
    assert "did you mean `run`" in errors[1].owed[0]
    assert (last.id, last.complete) == ("last", True)


def test_check_many_preserves_order_and_reads_jobs_lazily(
    create_workspace: WorkspaceFactory,
) -> None:
    workspaces = [create_workspace("passing", "42"), create_workspace("failing", "41")]
    consumed_count = 0

    def generate_jobs() -> Iterator[Path]:
        nonlocal consumed_count
        for workspace in itertools.cycle(workspaces):
            consumed_count += 1
            yield workspace

    with Client(jobs=2) as client:
        reports = list(itertools.islice(client.check_many(generate_jobs(), EXPECT_42), 600))
    assert [(report.id, report.complete) for report in reports] == [
        (index, index % 2 == 0) for index in range(600)
    ]
    assert consumed_count <= 600 + 512


def test_client_shares_one_process_between_threads_and_tasks(
    create_workspace: WorkspaceFactory,
) -> None:
    workspaces = [create_workspace(f"workspace-{index}", str(40 + index)) for index in range(8)]
    expected = [str(40 + index) for index in range(8)]
    initial_pids = list_child_pids()

    async def check_in_tasks(client: Client) -> list[donegate.Report]:
        gathered = await asyncio.gather(
            *(client.acheck(workspace, EXPECT_42) for workspace in workspaces)
        )
        return gathered + [report async for report in client.acheck_many(workspaces, EXPECT_42)]

    with Client() as client, ThreadPoolExecutor(4) as threads:
        reports = list(
            threads.map(lambda workspace: client.check(workspace, EXPECT_42), workspaces)
        )
        reports += asyncio.run(check_in_tasks(client))
        assert len(list_child_pids() - initial_pids) == 1
    assert [report.checks[0].stdout for report in reports] == expected * 3
    assert list_child_pids() == initial_pids


def test_client_is_usable_after_task_cancellation(create_workspace: WorkspaceFactory) -> None:
    passing_workspace = create_workspace("passing", "42")
    with Client(jobs=1, flags=["--timeout", "5s"]) as client:
        with pytest.raises(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(client.acheck(passing_workspace, SLOW_CRITERIA), 0.05))
        assert client.check(passing_workspace, {"outputs": ["value.txt"]})


def test_check_resolves_relative_paths_and_reloads_edited_criteria(
    create_workspace: WorkspaceFactory, criteria_file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert donegate.check(create_workspace("passing", "42"), criteria_file)
    monkeypatch.chdir(criteria_file.parent)
    assert donegate.check("../passing", "criteria.toml")
    criteria_file.write_text(criteria_file.read_text().replace("42", "43"))
    assert donegate.check("../passing", "criteria.toml").verdict == "incomplete"


def test_check_many_accepts_an_archive_as_workspace(tmp_path: Path) -> None:
    with tarfile.open(tmp_path / "rollout.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo("value.txt")
        entry.size = 2
        archive.addfile(entry, io.BytesIO(b"42"))
    [report] = donegate.check_many([Job(archive=tmp_path / "rollout.tar.gz")], EXPECT_42)
    assert report.complete


def test_client_raises_and_restarts_after_its_process_is_killed(
    create_workspace: WorkspaceFactory,
) -> None:
    passing_workspace = create_workspace("passing", "42")
    initial_pids = list_child_pids()
    with Client(jobs=1) as client:
        assert client.check(passing_workspace, EXPECT_42)
        [pid] = list_child_pids() - initial_pids
        # All jobs have been submitted when the first report arrives.
        reports = client.check_many(
            [Job(passing_workspace, EXPECT_42), *[passing_workspace] * 100], SLOW_CRITERIA
        )
        assert next(reports).complete
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(DonegateError, match="status -9"):
            next(reports)
        assert client.check(passing_workspace, EXPECT_42)


def test_client_raises_with_the_cause_for_invalid_flags(create_workspace: WorkspaceFactory) -> None:
    with pytest.raises(DonegateError, match="not a time limit"):
        Client(flags=["--timeout", "soon"]).check(create_workspace("passing", "42"), EXPECT_42)


def is_complete(workspace: Path) -> bool:
    return donegate.check(workspace, EXPECT_42).complete


def test_client_is_usable_after_fork_and_pickle(create_workspace: WorkspaceFactory) -> None:
    workspaces = [create_workspace("passing", "42"), create_workspace("failing", "41")]
    assert is_complete(workspaces[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(is_complete, workspaces) == [True, False]
    assert is_complete(workspaces[0])
    with pickle.loads(pickle.dumps(Client(flags=["--timeout", "0.2"]))) as unpickled_client:
        assert unpickled_client.check(workspaces[0], SLOW_CRITERIA).checks[0].status == "timeout"


def test_patch_job_with_its_own_settings_reports_typed_results(
    create_workspace: WorkspaceFactory, create_patch: Callable[[str], str], tmp_path: Path
) -> None:
    base = create_workspace("base", "0\n")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_value.py").write_text(
        "import os, unittest\n"
        "class Value(unittest.TestCase):\n"
        "    def test_value(self):\n"
        "        expected = os.environ['DONEGATE_PARAM_VALUE']\n"
        "        self.assertEqual(open('/app/value.txt').read().strip(), expected)\n"
    )
    criteria = {
        "bundle": {"name": "task", "params": {"value": {}}},
        "check": [
            {"run": "/usr/bin/python3 -m unittest discover -v -s /tests", "weight": 3},
            {"run": "test -f absent"},
        ],
    }
    job = Job(
        patch=create_patch("7"),
        base=base,
        params={"value": 7},
        timeout=120,
        limits={"memory": "1GiB"},
        metadata={"group": [1]},
        mount=[f"{tmp_path}/tests:/tests"],
        workspace_path="/app",
    )
    [report] = donegate.check_many([job], criteria)
    assert (report.reward, report.score, report.metadata) == (0, 0.75, {"group": [1]}), report
    assert report.sandbox == "namespaces"
    assert [violation.code for violation in report.violations] == ["check_failed"]
    check = report.checks[0]
    assert check.tests is not None
    assert (check.weight, check.tests.passed, check.tests.failing) == (3, 1, [])
    assert check.tests.passing[0].endswith("test_value")
    assert check.cpu_ms and check.peak_memory_bytes


def test_preflight_is_valid_only_if_the_base_fails_and_the_solution_passes(
    create_workspace: WorkspaceFactory, create_patch: Callable[[str], str]
) -> None:
    base, solved = create_workspace("base", "0\n"), create_workspace("solved", "42\n")
    assert donegate.preflight(Job(patch=create_patch("42"), base=base), EXPECT_42)
    assert donegate.preflight(Job(solved, base=base), EXPECT_42)
    assert not donegate.preflight(Job(patch=create_patch("41"), base=base), EXPECT_42)
    result = donegate.preflight(Job(patch="", base=solved), EXPECT_42)
    assert (result.valid, result.base.verdict) == (False, "complete")


def test_oversized_patch_scores_zero(create_workspace: WorkspaceFactory) -> None:
    job = Job(patch="\n" * 9_000_000, base=create_workspace("solved", "42\n"), id="large")
    [report] = donegate.check_many([job], EXPECT_42)
    assert (report.id, report.reward, report.score) == ("large", 0, 0)
