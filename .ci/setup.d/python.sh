# The build, lint and test tools of the Python package, and both of its extras.
if [ ! -e "$DONEGATE_TOOLS/python/installed" ]; then
  python3 -m venv "$DONEGATE_TOOLS/python"
  "$DONEGATE_TOOLS/python/bin/pip" install --quiet --no-compile \
    maturin==1.17.3 mypy==2.5.0 pytest==9.2.0 ruff==0.17.9 ray==2.61.0 inspect-ai==0.3.299
  touch "$DONEGATE_TOOLS/python/installed"
fi
apt_install iproute2
