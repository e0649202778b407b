# A real registry, and the independent readers of bundles and receipts.
apt_install skopeo openssh-client openssl time

# Unpacked and not installed, as the package would start a registry that listens on every address.
if [ ! -x "$DONEGATE_TOOLS/bin/docker-registry" ]; then
  (
    mkdir -p "$DONEGATE_TOOLS/registry"
    cd "$DONEGATE_TOOLS/registry"
    apt-get update -qq
    apt-get download -qq docker-registry
    dpkg --extract docker-registry_*.deb .
    ln -sf "$PWD/usr/bin/docker-registry" "$DONEGATE_TOOLS/bin/"
  )
fi

if [ ! -x "$DONEGATE_TOOLS/bin/in-toto-python" ]; then
  python3 -m venv "$DONEGATE_TOOLS/in-toto"
  "$DONEGATE_TOOLS/in-toto/bin/pip" install --quiet --no-compile 'securesystemslib[crypto]==1.6.0' in-toto-attestation==0.9.3
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$DONEGATE_TOOLS/in-toto/bin/python" >"$DONEGATE_TOOLS/bin/in-toto-python"
  chmod +x "$DONEGATE_TOOLS/bin/in-toto-python"
fi
