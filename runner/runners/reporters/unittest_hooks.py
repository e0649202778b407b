"""Records the result of each test that unittest's text runner runs."""

from __future__ import annotations

import os
import sys

# Importing `typing` would slow a short run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any
    from unittest import TestCase, TestResult

    from sitecustomize import Run


def get_test_name(test: TestCase) -> str:
    test = getattr(test, "test_case", test)
    module_name = type(test).__module__
    path: str | None = getattr(sys.modules.get(module_name), "__file__", None)
    name = test.id()
    if not path or module_name.startswith("unittest.") or not name.startswith(module_name + "."):
        return name
    return os.path.abspath(path) + "::" + name[len(module_name) + 1 :].replace(".", "::", 1)


def list_records(result: TestResult, passed_names: list[str]) -> list[str]:
    statuses = {
        get_test_name(test): "skipped" for test, _ in result.skipped + result.expectedFailures
    }
    failed = [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses
    statuses.update((get_test_name(test), "failed") for test in failed)
    records = [f"{status} {name}" for name, status in statuses.items()]
    return [f"passed {name}" for name in passed_names] + records


def list_tests(suite: Any) -> list[TestCase]:
    return (
        [test for item in suite for test in list_tests(item)]
        if hasattr(suite, "__iter__")
        else [suite]
    )


def install(unittest: Any, start_run: Callable[[str], Run | None]) -> None:
    create_tests = unittest.TestProgram.createTests
    run_suite = unittest.TextTestRunner.run
    add_success = unittest.TestResult.addSuccess
    # By the id of each TestResult, since a test can run tests of its own.
    passed_names: dict[int, list[str]] = {}

    def create_tests_in_run(self: object, *args: object, **kwargs: object) -> None:
        # This imports the test modules, which can exit.
        run = start_run("unittest")
        create_tests(self, *args, **kwargs)
        if run:
            run.discard()

    def record_success(self: TestResult, test: TestCase) -> object:
        if hasattr(test, "id"):
            passed_names.setdefault(id(self), []).append(get_test_name(test))
        return add_success(self, test)

    def run_and_record(self: Any, suite: object) -> object:
        run = start_run("unittest")
        if run and "DONEGATE_TEST_ALL" in os.environ:
            self.failfast = False
        name_filter = os.environ.get("DONEGATE_TEST_FILTER")
        if run and name_filter:
            suite = unittest.TestSuite(
                test for test in list_tests(suite) if name_filter in test.id()
            )
        result = run_suite(self, suite)
        names = passed_names.pop(id(result), [])
        if run:
            records = list_records(result, names) if isinstance(result, unittest.TestResult) else []
            # A custom result class may bypass addSuccess.
            if names or len(records) >= getattr(result, "testsRun", 1):
                run.finish([*records, "end"])
            else:
                run.discard()
        return result

    unittest.TestProgram.createTests = create_tests_in_run
    unittest.TextTestRunner.run = run_and_record
    unittest.TestResult.addSuccess = record_success
