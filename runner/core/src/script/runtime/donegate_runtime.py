"""Runs a frozen script. The first line of standard input is donegate's JSON input."""

# Paths are resolved as text: a frozen file need not exist in the workspace.
# ruff: noqa: PTH100, PTH113, PTH118, PTH120

import atexit
import importlib
import io
import json
import linecache
import os
import pkgutil
import subprocess
import sys
import traceback
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from importlib.abc import Loader
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.resources.abc import TraversableResources
from types import ModuleType
from typing import Any, NoReturn, cast

from wit.exports.wasi.cli_v0_2 import Run, run
from wit.imports.donegate.check_v0_1 import findings

import donegate

PACKAGE_PREFIX = ".donegate/site-packages"
# These act when imported, need a terminal or a network, or are large and of no use to a check.
EXCLUDED_MODULES = {
    *("__hello__", "__main__", "__phello__", "_pyrepl", "antigravity", "curses", "ensurepip"),
    *("idlelib", "profiling", "pydoc_data", "test", "this", "tkinter", "turtle", "turtledemo"),
    *("venv", "wsgiref", "xmlrpc"),
}


def import_modules(names: list[str]) -> None:
    """Import `names` and their submodules: the component has only what the build has imported."""
    for name in names:
        if EXCLUDED_MODULES.intersection(name.split(".")):
            continue
        try:
            module = importlib.import_module(name)
        except (ImportError, AttributeError, LookupError, OSError):
            continue  # WASI lacks what it needs.
        children = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
        import_modules([child.name for child in children])


class FrozenImporter(TraversableResources, Loader):
    """Finds and loads modules in `files`, which maps absolute paths to text."""

    def __init__(self, files: dict[str, str], roots: list[str]) -> None:
        self.texts = files
        self.roots = roots

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        stems = [os.path.join(root, name.rpartition(".")[2]) for root in path or self.roots]
        for stem in stems:
            for origin in (f"{stem}/__init__.py", f"{stem}.py"):
                if origin in self.texts:
                    if path is None:
                        self.refuse_shadowing(name, origin)
                    spec = ModuleSpec(name, self, origin=origin)
                    spec.has_location = True
                    spec.submodule_search_locations = None if origin == f"{stem}.py" else [stem]
                    return spec
        portions = list(filter(self.has_directory, stems))
        if not portions:
            # The next finder would load a module that the workspace added to a frozen package.
            if any(map(self.has_directory, path or [])):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            if path is None and not PathFinder.find_spec(name):
                sibling = PathFinder.find_spec(name, self.roots[:1])
                if sibling and sibling.origin:
                    refuse_unfrozen_module(sibling.origin)
            return None
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = portions
        return spec

    def refuse_shadowing(self, name: str, origin: str) -> None:
        """A frozen module must not replace the code under test that `sys.path` names."""
        spec = PathFinder.find_spec(name)
        if spec and spec.origin and os.path.abspath(spec.origin) != origin:
            exit_with_error(
                f"the module {name} is both {spec.origin}, in sys.path, and the frozen {origin}; "
                "rename or uninstall one"
            )

    def has_directory(self, directory: str) -> bool:
        return any(path.startswith(f"{directory}/") for path in self.texts)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        origin = str(module.__file__)
        text = self.texts[origin].removeprefix("\ufeff")
        # Tracebacks must quote the frozen text, and not the workspace's file.
        linecache.cache[origin] = (len(text), None, text.splitlines(keepends=True), origin)
        exec(compile(text, origin, "exec", dont_inherit=True), module.__dict__)  # noqa: S102

    def get_data(self, path: str) -> bytes:
        if path not in self.texts:
            raise FileNotFoundError(path)
        return self.texts[path].encode()

    def get_resource_reader(self, name: str) -> TraversableResources:
        return FrozenImporter(self.texts, [os.path.dirname(str(sys.modules[name].__file__))])

    def files(self) -> zipfile.Path:
        archive = zipfile.ZipFile(io.BytesIO(), "w")
        for path, text in self.texts.items():
            if path.startswith(f"{self.roots[0]}/"):
                archive.writestr(os.path.relpath(path, self.roots[0]), text)
        return zipfile.Path(archive)


class FrozenDirectory(FileFinder):
    """Gives `pkgutil` the frozen modules of a package, whatever the workspace has."""

    def __init__(self, path: str, files: dict[str, str]) -> None:
        super().__init__(path, (SourceFileLoader, [".py"]))
        self.texts = files

    def list_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        for path in sorted(self.texts):
            name = path.removeprefix(f"{self.path}/")
            stem = name.removesuffix("/__init__.py").removesuffix(".py")
            if name.endswith(".py") and "/" not in stem and stem != "__init__":
                yield prefix + stem, "/" in name


def refuse_unfrozen_module(path: str) -> None:
    exit_with_error(
        f"{path} was not frozen with the script; name it in an import statement, relative to "
        "the script's directory"
    )


def guard_source_loader(importer: FrozenImporter) -> None:
    """Load no part of the check from the workspace, through `sys.path`, a location or `exec`."""
    execute_module = SourceFileLoader.exec_module
    prefix = os.path.join(importer.roots[0], "")
    is_dedicated_directory = not f"{os.environ['PWD']}/".startswith(prefix)

    opened_paths: set[str] = set()
    # By the file name that `compile` was last given.
    compiled_sources: dict[str, object] = {}

    def audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        """`runpy` and `exec` use no loader: they run text that the script has read."""
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(prefix):
                opened_paths.add(path)
        elif event == "compile":
            compiled_sources[str(arguments[1])] = arguments[0]
        elif event == "exec":
            name = getattr(arguments[0], "co_filename", "")
            source = compiled_sources.pop(name, None)
            if opened_paths and isinstance(source, bytes):
                refuse_opened_source(os.path.abspath(name), source.split())

    def refuse_opened_source(origin: str, words: list[bytes]) -> None:
        """`words` omit white space, since a text file's line ends are translated."""
        if os.path.isfile(origin) and not origin.startswith(prefix):
            return
        for path in filter(os.path.isfile, list(opened_paths)):
            texts = [importer.texts[it] for it in (path, origin) if it in importer.texts]
            with open(path, "rb") as file:  # noqa: PTH123
                is_frozen = any(text.encode().split() == words for text in texts)
                if not is_frozen and file.read().split() == words:
                    refuse_unfrozen_module(path)

    if is_dedicated_directory:
        sys.addaudithook(audit_event)

    def execute_guarded(loader: SourceFileLoader, module: ModuleType) -> None:
        path = os.path.abspath(loader.path)
        if is_dedicated_directory and path.startswith(prefix):
            refuse_unfrozen_module(path)
        execute_module(loader, module)

    SourceFileLoader.exec_module = execute_guarded  # type: ignore[assignment, method-assign]


def guard_missing_features(own_files: set[str]) -> None:
    """End the check where WASI gives a wrong answer, or an `OSError` that scripts often catch."""
    check_access = os.access
    message = "a Python script cannot read permission bits; use JavaScript, or os.path.isfile"

    def check_guarded_access(path: str, mode: int, **options: bool) -> bool:
        if mode & os.X_OK:
            exit_with_error(f"os.access with X_OK: {message}")
        return check_access(path, mode, **options)

    def get_mode(result: os.stat_result) -> int:
        # Libraries use it for the file's type, which is correct.
        if sys._getframe(1).f_globals.get("__file__") in own_files:
            exit_with_error(f"st_mode: {message}")
        return int(result[0])

    def refuse_process(*_arguments: object, **_options: object) -> None:
        exit_with_error("a script cannot start a program; use a check with `run`")

    os.access = check_guarded_access  # type: ignore[assignment]
    os.stat_result.st_mode = property(get_mode)  # type: ignore[assignment, method-assign]
    subprocess.Popen.__init__ = refuse_process  # type: ignore[method-assign]


def run_script() -> None:
    for stream in (sys.stdout, sys.stderr):
        cast("io.TextIOWrapper", stream).reconfigure(encoding="utf-8", line_buffering=True)
    request = json.loads(sys.stdin.buffer.readline())
    os.chdir(os.environ["PWD"])
    donegate._workspace = os.path.abspath(request["workspace"])

    def resolve_path(name: str) -> str:
        return os.path.abspath(os.path.join(request["directory"], name))

    entry = resolve_path(request["script"]["entry"])
    files = {resolve_path(name): text for name, text in request["script"]["files"].items()}
    importer = FrozenImporter(files, [os.path.dirname(entry), resolve_path(PACKAGE_PREFIX)])
    sys.meta_path.insert(0, importer)
    sys.path.clear()
    # `pkgutil` lists a package through its directory's entry in this cache.
    for directory in set(map(os.path.dirname, files)):
        if directory.startswith(tuple(f"{root}/" for root in importer.roots)):
            sys.path_importer_cache[directory] = FrozenDirectory(directory, files)
    guard_source_loader(importer)
    guard_missing_features({path for path in files if f"/{PACKAGE_PREFIX}/" not in path})
    sys.argv[0] = entry
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = entry
    importer.exec_module(main)


def print_exception(error: BaseException) -> None:
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != __file__]
    sys.stderr.writelines(summary.format())


def exit_process(status: int) -> NoReturn:
    """Exit with `status`. Neither a multiple of 256 nor a finding can become a pass."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    exit_immediately(status % 256 or int(bool(status or donegate._finding_count)))


def exit_with_error(message: str) -> None:
    """Unlike an exception, this cannot be caught and turned into a pass."""
    print(message, file=sys.stderr)
    exit_process(2)


@run.guest
class Runtime(Run):  # type: ignore[misc]  # componentize-py generates `wit`.
    def run(self) -> None:
        try:
            run_script()
            status = 0
        except SystemExit as request:
            status = (
                request.code if isinstance(request.code, int) else int(request.code is not None)
            )
            if not isinstance(request.code, int | None):
                print(request.code, file=sys.stderr)
        except BaseException as error:  # noqa: BLE001
            print_exception(error)
            status = 1
        atexit._run_exitfuncs()
        exit_process(status)


with warnings.catch_warnings(action="ignore"):
    import_modules(sorted(sys.stdlib_module_names))
# No extension can be loaded, and `traceback` fails if it searches an empty `sys.path` for one.
EXTENSION_SUFFIXES.clear()
pkgutil.iter_importer_modules.register(FrozenDirectory, FrozenDirectory.list_modules)  # type: ignore[attr-defined]
exit_immediately = os._exit
os._exit = exit_process
donegate._send_finding = findings.report
donegate._exit_with_error = exit_with_error
