#!/usr/bin/env python3
"""Runs real projects' suites outside the sandbox and in each tier, and compares them test by test.

Usage: tests/suites/compare.py DONEGATE DIRECTORY [NAME...]

The projects are fetched into DIRECTORY, and their dependencies into the default user caches.
It needs cargo, uv, npm, pnpm, and Debian's golang-go, maven-debian-helper, junit4 and dpkg-dev.
"""

import re
import shlex
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).parent
TIERS = ["namespaces", "landlock", "none"]
MAX_ATTEMPTS = 5

# The exit status, and each line that gives a test's result.
Results = tuple[int, Counter[str]]


def run_suite(
    command: list[str], directory: Path, pattern: str, log_name: str
) -> tuple[Results, str | None]:
    """Runs `command`. Returns its results and the grant flag that donegate suggests, if any."""
    process = subprocess.run(
        command,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    (directory.parent / f"{log_name}.log").write_text(process.stdout)
    test_counts = Counter(match[0] for match in re.finditer(pattern, process.stdout, re.MULTILINE))
    hint = re.search(r"^donegate: .*`(--.*)` grants it$", process.stdout, re.MULTILINE)
    return (process.returncode, test_counts), hint[1] if hint else None


def run_in_sandbox(
    command: list[str], directory: Path, pattern: str, tier: str
) -> dict[str, Results]:
    """Returns results by grant flags: first with none, then adding each suggested flag."""
    results_by_grants = {}
    grants = ""
    while len(results_by_grants) < MAX_ATTEMPTS:
        flags = ["--sandbox", tier, *shlex.split(grants)]
        results_by_grants[grants], hint = run_suite([*command, *flags], directory, pattern, tier)
        if not hint:
            break
        grants = f"{grants} {hint}".strip()
    return results_by_grants


def format_comparison(results_by_grants: dict[str, Results], expected: Results) -> str:
    for grants, results in results_by_grants.items():
        if results == expected:
            return f"same with `{grants}`" if grants else "same"
    return "differs"


def main(donegate: str, work_directory: str, *project_names: str) -> None:
    catalog = tomllib.loads((SCRIPT_DIRECTORY / "projects.toml").read_text())
    print("| Project | Built with | Results | Exit status |", " | ".join(TIERS), "|")
    for name, project in catalog["project"].items():
        if project_names and name not in project_names:
            continue
        directory = Path(work_directory, name, "project").absolute()
        ready_marker = directory.with_name("ready")
        if not ready_marker.exists():
            directory.mkdir(parents=True, exist_ok=True)
            script = catalog["fetchers"] + project["prepare"]
            subprocess.run(["bash", "-ec", script], cwd=directory, stdout=sys.stderr, check=True)
            ready_marker.touch()
        suite_command = project["run"]
        pattern = catalog["result"][project["result"]]
        tier_results = [
            run_in_sandbox([donegate, "exec", suite_command], directory, pattern, tier)
            for tier in TIERS
        ]
        expected, _ = run_suite(["bash", "-c", suite_command], directory, pattern, "outside")
        cells = [
            format_comparison(results_by_grants, expected) for results_by_grants in tier_results
        ]
        exit_status, test_counts = expected
        row = [name, project["with"], test_counts.total(), exit_status, *cells]
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
