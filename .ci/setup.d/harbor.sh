# Harbor, whose code reads the reward files. It needs a newer Python than Debian's, and the test needs few of its dependencies.
if [ ! -e "$DONEGATE_TOOLS/harbor/installed" ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$DONEGATE_TOOLS/harbor" --channel conda-forge python=3.14 pip
  install=("$DONEGATE_TOOLS/harbor/bin/pip" install --quiet --no-compile --root-user-action ignore)
  "${install[@]}" dirhash==0.5.0 filelock==4.8.0 packaging==26.4 pathspec==1.1.1 platformdirs==4.17.0 \
    pydantic==2.14.4 pyyaml==6.0.5 shortuuid==1.1.0 tenacity==9.3.0 toml==0.10.2
  "${install[@]}" --no-deps harbor==0.32.0
  touch "$DONEGATE_TOOLS/harbor/installed"
fi
