"""A pytest plugin that records each test's result."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import pathlib
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    import pytest
    from sitecustomize import Run

ADDRESS = re.compile(" at 0x[0-9a-f]+>")
STATUSES = ["passed", "skipped", "failed"]


def replace_addresses(statuses: dict[str, str]) -> dict[str, str]:
    """An address in a parameter's `repr` differs in each run, so it becomes an occurrence index."""
    counts: dict[str, int] = {}
    renamed = {}
    for name, status in statuses.items():
        template = ADDRESS.sub(">", name)
        counts[template] = counts.get(template, 0) + 1
        renamed[ADDRESS.sub(f" #{counts[template]}>", name)] = status
    return renamed


def disable_early_stop(config: Any) -> None:
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True
    # pytest-xdist's workers parse the arguments again.
    if getattr(config.option, "numprocesses", None):
        arguments = list(config.invocation_params.args)
        arguments.insert([*arguments, "--"].index("--"), "--maxfail=0")
        object.__setattr__(config.invocation_params, "args", tuple(arguments))


class Plugin:
    def __init__(self, start_run: Callable[[str], Run | None]) -> None:
        self.start_run = start_run
        self.run: Run | None = None
        self.statuses: dict[str, str] = {}
        self.is_interrupted = False

    def pytest_load_initial_conftests(self) -> None:
        self.run = self.start_run("pytest")

    def pytest_cmdline_main(self) -> None:
        # An option such as --help starts no session.
        if self.run:
            self.run.discard()
            self.run = None

    def pytest_configure(self, config: pytest.Config) -> None:
        if "DONEGATE_TEST_ALL" in os.environ and "DONEGATE_TEST_RUN" not in os.environ:
            disable_early_stop(config)
        name_filter = os.environ.get("DONEGATE_TEST_FILTER")
        if name_filter and "DONEGATE_TEST_RUN" not in os.environ:
            config.args[:] = dict.fromkeys(str(argument).split("::")[0] for argument in config.args)
            config.option.keyword = name_filter
            config.option.markexpr = ""
            config.option.continue_on_collection_errors = True
            # pytest-xdist's workers parse their options again.
            os.environ["PYTEST_ADDOPTS"] = (
                f"{os.environ.get('PYTEST_ADDOPTS', '')} -k {name_filter}"
            )

    def pytest_sessionstart(self) -> None:
        self.run = self.run or self.start_run("pytest")

    def record_status(self, node_id: str, status: str) -> None:
        self.statuses[node_id] = max(status, self.statuses.get(node_id, status), key=STATUSES.index)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.record_status(report.nodeid, report.outcome)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self.record_status(report.nodeid, "failed")
        elif is_subtest:
            pass
        elif report.skipped or hasattr(report, "wasxfail"):
            self.record_status(report.nodeid, "skipped")
        elif report.passed and report.when == "call":
            self.record_status(report.nodeid, "passed")

    def pytest_keyboard_interrupt(self) -> None:
        self.is_interrupted = True

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if not self.run:
            return
        root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
        statuses = replace_addresses(self.statuses)
        records = [f"{status} {os.path.join(root, name)}" for name, status in statuses.items()]
        is_early_exit = self.is_interrupted and exitstatus == 0
        self.run.finish(records if is_early_exit else [*records, "end"])


# Before other plugins' hooks, which can return a result or start worker processes.
for hook in (Plugin.pytest_cmdline_main, Plugin.pytest_sessionstart):
    vars(hook)["pytest_impl"] = {"tryfirst": True}


@functools.lru_cache(maxsize=64)
def list_regular_files(directory: str) -> set[str]:
    with os.scandir(directory) as entries:
        return {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}


def avoid_collection_stat(main: Any) -> None:
    """pytest stats every file that it lists to ask whether it is a directory, which would make a
    README an input of the result. The listing has the answer."""
    ignore_collect = main.pytest_ignore_collect
    if ignore_collect.__code__.co_varnames[:2] != ("collection_path", "config"):
        return

    class ListedPath(pathlib.PosixPath):
        def is_dir(self, **options: bool) -> bool:
            with contextlib.suppress(OSError):
                if self.name in list_regular_files(str(self.parent)):
                    return False
            return super().is_dir(**options)

    def pytest_ignore_collect(collection_path: pathlib.Path, config: pytest.Config) -> object:
        return ignore_collect(ListedPath(collection_path), config)

    main.pytest_ignore_collect = pytest_ignore_collect


def install(module: Any, start_run: Callable[[str], Run | None]) -> None:
    get_config = module.get_config

    def get_config_with_plugin(*args: object, **kwargs: object) -> object:
        avoid_collection_stat(importlib.import_module("_pytest.main"))
        config = get_config(*args, **kwargs)
        config.pluginmanager.register(Plugin(start_run), "donegate")
        return config

    module.get_config = get_config_with_plugin
