"""Loads donegate's reporter when pytest or unittest is imported. Python runs this at start-up.

Every Python that a check starts parses this file, including Python 2, so the types are comments.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

DIRECTORY = os.path.dirname(__file__)
REPORTERS = {"_pytest.config": "pytest_plugin.py", "unittest": "unittest_hooks.py"}


def remove_entry(variable, separator, entry):
    # type: (str, str, str) -> None
    """Removes `entry` from the list in `variable`, and unsets `variable` if nothing remains."""
    value = separator + os.environ.get(variable, "") + separator
    item = separator + entry + separator
    if item not in value:
        return
    while item in value:
        value = value.replace(item, separator)
    if value[1:-1]:
        os.environ[variable] = value[1:-1]
    else:
        del os.environ[variable]


def restore_environment():
    # type: () -> None
    """Hides the reporters from the tests and from the processes that they start."""
    remove_entry("PYTHONPATH", ":", DIRECTORY)
    remove_entry("PATH", ":", DIRECTORY + "/bin")
    remove_entry("NODE_OPTIONS", " ", "--require=" + DIRECTORY + "/preload.cjs")
    remove_entry("NODE_OPTIONS", " ", '--require="' + DIRECTORY + '/preload.cjs"')


class Run:
    """One run's results file."""

    def __init__(self, runner):
        # type: (str) -> None
        self.path = os.path.join(DIRECTORY, "results", runner + "." + os.urandom(8).hex())
        self.write([])
        os.environ["DONEGATE_TEST_RUN"] = runner
        restore_environment()

    @classmethod
    def start(cls, runner):
        # type: (str) -> Run | None
        """Returns None inside another run, or if the results directory is not writable."""
        try:
            return None if "DONEGATE_TEST_RUN" in os.environ else cls(runner)
        except OSError:
            return None

    def write(self, records):
        # type: (list[str]) -> None
        with open(self.path, "a", encoding="utf-8", errors="replace") as file:
            file.writelines(record.replace("\n", " ") + "\n" for record in records)

    def finish(self, records):
        # type: (list[str]) -> None
        os.environ.pop("DONEGATE_TEST_RUN", None)
        self.write(records)

    def discard(self):
        # type: () -> None
        os.environ.pop("DONEGATE_TEST_RUN", None)
        os.unlink(self.path)


class ReporterFinder:
    """Finds modules through the other finders, and runs a reporter's `install` after the import."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        file_name = REPORTERS.get(name)
        if file_name is None:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (finder for finder in later_finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec is None or type(spec.loader).__name__ != "SourceFileLoader":
            return spec
        loader = spec.loader  # type: Any

        def exec_module(module):
            # type: (object) -> None
            del loader.exec_module
            loader.exec_module(module)
            reporter_path = os.path.join(DIRECTORY, file_name)
            namespace = {"__name__": "donegate"}  # type: dict[str, Any]
            with open(reporter_path, "rb") as file:
                exec(compile(file.read(), reporter_path, "exec"), namespace)  # noqa: S102
            namespace["install"](module, Run.start)

        loader.exec_module = exec_module
        return spec


def import_shadowed_module():
    # type: () -> None
    """Imports the `sitecustomize` that this file shadows, if there is one."""
    this_module = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


sys.path[:] = [entry for entry in sys.path if entry != DIRECTORY]
# A launcher, as in `poetry run pytest`, passes the reporter to the runner's process.
if not {"pytest", "unittest"}.intersection(getattr(sys, "argv", [])[1:]):
    remove_entry("PYTHONPATH", ":", DIRECTORY)
if sys.version_info >= (3, 7) and "DONEGATE_TEST_RUN" not in os.environ:
    sys.meta_path.insert(0, ReporterFinder())
import_shadowed_module()
