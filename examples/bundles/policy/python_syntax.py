from pathlib import Path

from donegate import glob, report

for path in glob("**/*.py"):
    try:
        compile(Path(path).read_bytes(), path, "exec")
    except SyntaxError as error:
        report(error.msg, path, error.lineno)
