"""Usage: python_peer.py bashkit|sandlock COUNT COMMAND

Runs COMMAND COUNT times in the current directory, each time in a new sandbox that keeps no write.
"""

import shlex
import sys
from pathlib import Path

peer, count, command = sys.argv[1:]
workspace = str(Path.cwd())

if peer == "bashkit":
    from bashkit import Bash

    for _ in range(int(count)):
        mounts = [{"host_path": workspace, "vfs_path": "/workspace"}]
        shell = Bash(mounts=mounts, allowed_mount_paths=[workspace])
        result = shell.execute_sync(f"cd /workspace; {command}")
        assert result.exit_code == 0, result.stderr
else:
    from sandlock import BranchAction, Sandbox

    for _ in range(int(count)):
        sandbox = Sandbox(
            fs_readable=["/usr", "/lib", "/lib64", "/bin", "/etc"],
            fs_writable=[workspace],
            workdir=workspace,
            cwd=workspace,
            on_exit=BranchAction.ABORT,
        )
        result = sandbox.run(shlex.split(command))
        assert result.exit_code == 0, result.stderr
