#!/usr/bin/env python3
"""Prints runner/hot-code.txt: the functions that short runs execute, in the order of first use.

Usage: hot_code.py EXECUTABLE

EXECUTABLE is an x86-64 Linux build with symbols. A copy of it gets a breakpoint at the start of
each function, and runs under ptrace.
"""

import ctypes
import json
import os
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

TRACEME, PEEKUSER, POKETEXT, POKEUSER, CONT, SETOPTIONS = 0, 3, 4, 6, 7, 0x4200
TRACE_DESCENDANTS_AND_EXEC = 0b11110
WAIT_ALL = 0x40000000
INSTRUCTION_POINTER = 16 * 8
BREAKPOINT = 0xCC
# A longer prefix matches fewer cold functions, but makes the list larger and the link slower.
PREFIX_LENGTH = 140

HOOK_EVENT = json.dumps({"hook_event_name": "Stop", "session_id": "one", "cwd": "."})
CRITERIA = "check = [{ run = 'grep -q check donegate.toml' }]"
# Shortest first, so that each run's functions are contiguous.
RUNS = [
    ["check", "--run", "grep -q check donegate.toml", "--fresh"],
    ["check"],
    ["check", "--json", "--run", "grep check donegate.toml", "--run", "! grep -q a /dev/null"],
    ["check", "--run", "/bin/grep -q check donegate.toml", "--fresh"],
    ["check", "--run", "/bin/grep check < donegate.toml"],
]

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long] * 4
ptrace.restype = ctypes.c_long


def list_functions(executable: Path, image: bytes) -> dict[int, str]:
    """Returns each Rust function's offset in the file, and its mangled name."""
    (table,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    segments = [struct.unpack_from("IIQQ", image, table + 56 * index) for index in range(count)]
    shift = next(address - offset for _, flags, offset, address in segments if flags & 1)
    symbols = subprocess.check_output(["nm", executable], text=True)
    matches = re.findall(r"^(\w+) [tT] (_R\w+)", symbols, re.MULTILINE)
    return {int(address, 16) - shift: name for address, name in matches}


def trace_run(command: list[str], stdin: str, image: bytes) -> Iterator[int]:
    """Yields the file offset of each breakpoint that a process of `command` reaches."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: ptrace(TRACEME, 0, 0, 0),  # noqa: PLW1509 (there is one thread)
    )
    assert process.stdin
    process.stdin.write(stdin.encode())
    process.stdin.close()
    os.waitpid(process.pid, 0)
    ptrace(SETOPTIONS, process.pid, 0, TRACE_DESCENDANTS_AND_EXEC)
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    [(start, offset)] = re.findall(rf"^(\w+)-\w+ r-xp (\w+) .*{command[0]}$", maps, re.MULTILINE)
    base = int(start, 16) - int(offset, 16)
    ptrace(CONT, process.pid, 0, 0)
    while True:
        pid, status = os.waitpid(-1, WAIT_ALL)
        if pid == process.pid and not os.WIFSTOPPED(status):
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == 0, f"{command} exited with {process.returncode}"
            return
        number = os.WSTOPSIG(status)
        # A process that was killed meanwhile has no registers.
        if (
            status >> 8 == signal.SIGTRAP
            and (end := ptrace(PEEKUSER, pid, INSTRUCTION_POINTER, 0)) > 0
        ):
            ptrace(POKETEXT, pid, end - 1, struct.unpack_from("q", image, end - 1 - base)[0])
            ptrace(POKEUSER, pid, INSTRUCTION_POINTER, end - 1)
            yield end - 1 - base
        ptrace(CONT, pid, 0, 0 if number in (signal.SIGTRAP, signal.SIGSTOP) else number)


def convert_to_pattern(name: str) -> str:
    """Crates' hashes, and the back-references whose offsets depend on them, differ in each build."""
    name = re.sub(r"B[0-9A-Za-z]{0,2}_", "B*_", re.sub(r"Cs[0-9A-Za-z]{8,11}_", "Cs*_", name))
    return name[:PREFIX_LENGTH].rstrip("*")


def list_hot_code(executable: Path, directory: Path) -> list[str]:
    image = executable.read_bytes()
    functions = list_functions(executable, image)
    assert functions, f"{executable} has no symbols; build it with strip = false"
    patched = bytearray(image)
    for offset in functions:
        patched[offset] = BREAKPOINT
    copy = directory / "donegate"
    copy.write_bytes(patched)
    copy.chmod(0o755)
    os.environ["DONEGATE_HOME"] = str(directory / "state")
    subprocess.run(["git", "init", "-q", directory / "project"], check=True)
    os.chdir(directory / "project")
    offsets = list(trace_run([str(copy), "hook", "claude"], HOOK_EVENT, image))
    Path("donegate.toml").write_text(CRITERIA)
    for arguments in RUNS:
        # This fills the code cache.
        subprocess.run([executable, *arguments], stdout=subprocess.DEVNULL, check=True)
        offsets += trace_run([str(copy), *arguments], "", image)
    return list(dict.fromkeys(convert_to_pattern(functions[offset]) for offset in offsets))


if __name__ == "__main__":
    # Jail init is not dumpable, so its tracer needs capabilities in a user namespace.
    if os.geteuid() != 0:
        os.execvp("unshare", ["unshare", "--map-root-user", sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as temporary:
        print(*list_hot_code(Path(sys.argv[1]).resolve(), Path(temporary).resolve()), sep="\n")
