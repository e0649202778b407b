"""The module that donegate gives a check's script. Paths are relative to the working directory."""

import ast
import os
import re
import sys
from collections.abc import Callable
from glob import translate
from pathlib import Path

__all__ = ["changed_files", "glob", "read_diff", "report"]

# The runtime sets these.
_workspace = ""
_send_finding: Callable[[str | None, int | None, str], None] = print
_exit_with_error: Callable[[str], None] = sys.exit
_finding_count = 0


def report(
    message: object, path: str | os.PathLike[str] | None = None, line: int | None = None
) -> None:
    """Report a finding, which every report format shows. The check then fails."""
    global _finding_count
    _finding_count += 1
    _send_finding(_to_utf8(os.fspath(path)) if path else None, line or None, _to_utf8(str(message)))


def glob(*patterns: str) -> list[str]:
    """Return the workspace's files that match, sorted: those that git tracks or does not ignore.

    A pattern that starts with `!` excludes paths. One that ends in `/` or has no wildcard also
    matches the paths below it.
    """
    return list(filter(os.path.exists, _read_paths("DONEGATE_FILES", patterns or ("**",))))


def changed_files(*patterns: str) -> list[str]:
    """Return the paths that were added, modified or deleted since the base, sorted."""
    return _read_paths("DONEGATE_CHANGED_FILES", patterns)


def read_diff() -> str:
    """Return the change since the base, as a unified diff."""
    return _read_variable("DONEGATE_DIFF")


def _to_utf8(text: str) -> str:
    return text.encode(errors="replace").decode()


def _read_variable(name: str) -> str:
    if name not in os.environ:
        _exit_with_error(f"{name} is not set; it needs a git repository or --base")
    return Path(os.environ[name]).read_bytes().decode(errors="replace")


def _read_paths(variable: str, patterns: tuple[str, ...]) -> list[str]:
    # git's quoting is the syntax of a bytes literal.
    lines = _read_variable(variable).split("\n")[:-1]
    paths = [
        os.fsdecode(ast.literal_eval("b" + line)) if line[0] == '"' else line for line in lines
    ]
    if Path.cwd() != Path(_workspace):
        paths = [os.path.relpath(Path(_workspace, path)) for path in paths]
    if not patterns:
        return paths
    included = _compile_globs([it for it in patterns if not it.startswith("!")] or ["**"])
    excluded = _compile_globs([it[1:] for it in patterns if it.startswith("!")])
    return [path for path in paths if included.match(path) and not excluded.match(path)]


def _compile_globs(patterns: list[str]) -> re.Pattern[str]:
    sources = [
        ("" if it.startswith("../") else r"(?!\.\./)")
        + translate(it.removeprefix("./"), recursive=True, include_hidden=True)
        for pattern in patterns
        for alternative in _expand_braces(_to_relative_pattern(pattern))
        for it in _expand_directory(alternative)
    ]
    return re.compile("|".join(sources) or "(?!)")


def _to_relative_pattern(pattern: str) -> str:
    if not pattern.startswith("/"):
        return pattern
    prefix = f"{Path.cwd()}/"
    if not f"{pattern}/".startswith(prefix):
        _exit_with_error(
            f"the pattern {pattern} is outside the working directory; make it relative"
        )
    return pattern[len(prefix) :] or "."


def _expand_directory(pattern: str) -> list[str]:
    if pattern.endswith("/"):
        return [f"{pattern}**"]
    return [pattern] if re.search(r"[*?[]", pattern) else [pattern, f"{pattern}/**"]


def _expand_braces(pattern: str) -> list[str]:
    match = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not match:
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return [it for choice in match[1].split(",") for it in _expand_braces(before + choice + after)]
