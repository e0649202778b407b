# A tag `vVERSION` tests and publishes a release. A manual run only tests.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: rust:1.100-bookworm
      # The tests create namespaces and mounts. Docker's own overlay cannot be an upper layer.
      options: --privileged --init --volume /tmp --volume /var/tmp
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-node@v7
        with: { node-version: 26 }
      - uses: mamba-org/setup-micromamba@v3
        with: { init-shell: none, micromamba-binary-path: /usr/local/bin/micromamba }
      - run: |
          apt-get update -qq && apt-get install -y -qq python3-pip python3-venv
          git config --global safe.directory "$PWD"
      - run: .ci/run
      - run: cargo package --locked --workspace --exclude 'donegate-guest-*' --exclude donegate-test-macros

  test-debian-kernel:
    strategy:
      matrix:
        architecture: [x86_64, aarch64]
        kernel: ["6.1", "6.12"]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      VM_KERNEL: ${{ matrix.kernel }}
    container:
      image: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends e2fsprogs kmod mmdebstrap python3-pip qemu-system-arm qemu-system-x86
          pip install --break-system-packages --requirement packaging/requirements.txt
          rustup target add ${{ matrix.architecture }}-unknown-linux-musl
      - run: packaging/vm/test ${{ matrix.architecture }}

  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-node@v7
        with: { node-version: 26 }
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - if: runner.os == 'Linux'
        name: Run the tests that need no outside toolchain, with the static executable
        run: |
          pip install --requirement packaging/requirements.txt
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          cargo-zigbuild test --locked --target "$TARGET" --test e2e -- sandbox::guards:: sandbox::modules:: sandbox::worker:: goal::
      - if: runner.os == 'macOS'
        run: cargo test --locked --package donegate-shell --package donegate-interpreter
      - run: packaging/release.py "$TARGET" --repository-url "$REPOSITORY_URL" --output-directory dist
      - run: packaging/test-install dist
      - name: Gate this commit with the action and the new archive
        uses: ./packaging/action
        with:
          base: ${{ github.sha }}
          release-url: file://${{ github.workspace }}/dist
          arguments: --only=no-conflict-markers
      - uses: actions/upload-artifact@v7
        with: { name: "${{ matrix.target }}", path: dist, if-no-files-found: error }

  publish:
    if: github.event_name == 'push'
    needs: [test, test-debian-kernel, build]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      # Each registry trusts this workflow, so no token is stored.
      id-token: write
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
        with: { persist-credentials: false }
      - uses: actions/setup-node@v7
        with: { node-version: 26 }
      # A directory for each target, since each has a copy of the npm launcher package.
      - uses: actions/download-artifact@v8
        with: { path: target/artifacts }
      - name: Collect the artifacts, and compare their version with the tag
        run: |
          mkdir target/dist target/wheels
          for directory in target/artifacts/*; do cp "$directory"/* target/dist; done
          mv target/dist/*.whl target/wheels
          test -e "target/dist/donegate-${GITHUB_REF_NAME#v}.tgz"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*.tar.gz*
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { packages-dir: target/wheels }
      - name: Publish the npm platform packages, and then the launcher that depends on them
        run: |
          for package in ./target/dist/donegate-[a-z]*.tgz ./target/dist/donegate-[0-9]*.tgz; do
            npm publish --access public "$package"
          done
      - id: crates
        uses: rust-lang/crates-io-auth-action@v1
      - name: Publish the crates, with the repository in which cargo-binstall looks for the archives
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.crates.outputs.token }}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          sed -i "/^\[package\]$/a repository = \"$REPOSITORY_URL\"" runner/Cargo.toml
          cargo publish --locked --workspace --allow-dirty --no-verify
