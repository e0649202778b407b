#!/usr/bin/env python3
"""Builds the release artifacts: an archive, a wheel and an npm package for each target."""

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CARGO_PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
PYTHON_PROJECT = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
VERSION: str = CARGO_PACKAGE["version"]
# Constant, so that equal executables give equal artifacts. 1980 is the minimum of the ZIP format.
MODIFICATION_TIME = 315532800


@dataclass(frozen=True)
class Platform:
    npm_os: str
    npm_cpu: str
    wheel_tags: tuple[str, ...]

    @property
    def npm_name(self) -> str:
        return f"@donegate/{self.npm_os}-{self.npm_cpu}"


# The Linux executables are static, so one wheel serves both C libraries.
PLATFORMS = {
    "x86_64-unknown-linux-musl": Platform(
        "linux", "x64", ("manylinux_2_17_x86_64", "musllinux_1_1_x86_64")
    ),
    "aarch64-unknown-linux-musl": Platform(
        "linux", "arm64", ("manylinux_2_17_aarch64", "musllinux_1_1_aarch64")
    ),
    "aarch64-apple-darwin": Platform("darwin", "arm64", ("macosx_11_0_arm64",)),
}


@dataclass(frozen=True)
class Member:
    """A file in an archive."""

    path: str
    content: bytes
    mode: int = 0o644


def list_licenses(directory: str) -> list[Member]:
    paths = sorted(ROOT.glob("LICENSE-*"))
    return [Member(f"{directory}/{path.name}", path.read_bytes()) for path in paths]


def build_executable(target: str, profile: str, has_symbols: bool = False) -> Path:
    """Links with zig for Linux. Apple's target needs Apple's SDK, in SDKROOT on another system."""
    is_native_macos = sys.platform == "darwin" and PLATFORMS[target].npm_os == "darwin"
    command = ["cargo", "build" if is_native_macos else "zigbuild", "--locked", "--bin", "donegate"]
    command += ["--target", target, "--profile", profile]
    command += ["--message-format", "json-render-diagnostics"]
    if has_symbols:
        command += ["--config", f"profile.{profile}.package.donegate.strip=false"]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    messages = map(json.loads, output.splitlines())
    return Path(next(message["executable"] for message in messages if message.get("executable")))


def renew_hot_code(target: str) -> None:
    """Only an executable that runs here can be traced. The list serves every target."""
    if target.startswith("x86_64") and (sys.platform, os.uname().machine) == ("linux", "x86_64"):
        executable = build_executable(target, "release", has_symbols=True)
        names = subprocess.check_output(
            [sys.executable, ROOT / "packaging/hot_code.py", executable]
        )
        (ROOT / "runner/hot-code.txt").write_bytes(names)


def format_record_line(member: Member) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(member.content).digest()).rstrip(b"=")
    return f"{member.path},sha256={digest.decode()},{len(member.content)}"


def encode_lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


@dataclass(frozen=True)
class ArtifactWriter:
    output_directory: Path
    compression_level: int
    repository_url: str | None

    def write_archive(self, target: str, executable: bytes) -> None:
        """The file and directory names are defaults of `cargo binstall`."""
        stem = f"donegate-{target}-v{VERSION}"
        members = [Member(f"{stem}/donegate", executable, 0o755), *list_licenses(stem)]
        path = self.write_tarball(f"{stem}.tar.gz", members)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        path.with_name(f"{path.name}.sha256").write_text(f"{digest}  {path.name}\n")

    def write_wheel(self, platform: Platform, executable: bytes) -> None:
        stem = f"donegate-{VERSION}"
        dist_info = f"{stem}.dist-info"
        licenses = list_licenses(f"{dist_info}/licenses")
        metadata = [
            "Metadata-Version: 2.4",
            "Name: donegate",
            f"Version: {VERSION}",
            f"Summary: {PYTHON_PROJECT['description']}",
            f"License-Expression: {PYTHON_PROJECT['license']}",
            f"Requires-Python: {PYTHON_PROJECT['requires-python']}",
            *(f"License-File: {Path(member.path).name}" for member in licenses),
            *(f"Classifier: {classifier}" for classifier in PYTHON_PROJECT["classifiers"]),
        ]
        if self.repository_url:
            metadata.append(f"Project-URL: Repository, {self.repository_url}")
        for extra, requirements in PYTHON_PROJECT["optional-dependencies"].items():
            metadata.append(f"Provides-Extra: {extra}")
            metadata += [f"Requires-Dist: {item}; extra == '{extra}'" for item in requirements]
        wheel_fields = ["Wheel-Version: 1.0", "Generator: donegate", "Root-Is-Purelib: false"]
        wheel_fields += [f"Tag: py3-none-{tag}" for tag in platform.wheel_tags]

        package = ROOT / "python/donegate"
        sources = sorted([*package.rglob("*.py"), package / "py.typed"])
        members = [
            *(Member(str(path.relative_to(package.parent)), path.read_bytes()) for path in sources),
            Member(f"{stem}.data/scripts/donegate", executable, 0o755),
            *licenses,
            Member(f"{dist_info}/METADATA", encode_lines(metadata)),
            Member(f"{dist_info}/WHEEL", encode_lines(wheel_fields)),
        ]
        record = [*map(format_record_line, members), f"{dist_info}/RECORD,,"]
        members.append(Member(f"{dist_info}/RECORD", encode_lines(record)))

        path = self.output_directory / f"{stem}-py3-none-{'.'.join(platform.wheel_tags)}.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member in members:
                entry = zipfile.ZipInfo(member.path)
                entry.external_attr = (0o100000 | member.mode) << 16
                wheel.writestr(entry, member.content, zipfile.ZIP_DEFLATED, self.compression_level)

    def write_npm_platform_package(self, platform: Platform, executable: bytes) -> None:
        fields = {"os": [platform.npm_os], "cpu": [platform.npm_cpu], "preferUnplugged": True}
        member = Member("package/bin/donegate", executable, 0o755)
        self.write_npm_package(platform.npm_name, fields, member)

    def write_npm_launcher_package(self) -> None:
        fields: dict[str, object] = {
            "type": "module",
            "bin": {"donegate": "bin/donegate.js"},
            "engines": {"node": ">=26"},
            "optionalDependencies": {item.npm_name: VERSION for item in PLATFORMS.values()},
        }
        launcher = (ROOT / "packaging/npm/donegate.js").read_bytes()
        member = Member("package/bin/donegate.js", launcher, 0o755)
        self.write_npm_package("donegate", fields, member)

    def write_npm_package(self, name: str, fields: dict[str, object], program: Member) -> None:
        manifest = {
            "name": name,
            "version": VERSION,
            "description": PYTHON_PROJECT["description"],
            "license": f"({CARGO_PACKAGE['license']})",
            **fields,
        }
        if self.repository_url:
            manifest["repository"] = {"type": "git", "url": f"git+{self.repository_url}.git"}
        manifest_member = Member("package/package.json", json.dumps(manifest, indent=2).encode())
        file_name = f"{name.removeprefix('@').replace('/', '-')}-{VERSION}.tgz"
        self.write_tarball(file_name, [manifest_member, program, *list_licenses("package")])

    def write_tarball(self, file_name: str, members: list[Member]) -> Path:
        path = self.output_directory / file_name
        with (
            gzip.GzipFile(path, "wb", self.compression_level, mtime=0) as stream,
            tarfile.open(fileobj=stream, mode="w") as tarball,
        ):
            for member in members:
                entry = tarfile.TarInfo(member.path)
                entry.size = len(member.content)
                entry.mode = member.mode
                entry.mtime = MODIFICATION_TIME
                tarball.addfile(entry, io.BytesIO(member.content))
        return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=PLATFORMS)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--profile", default="release", help="the Cargo profile (default: release)")
    source.add_argument("--executable", type=Path, help="package this file instead of building")
    parser.add_argument("--output-directory", type=Path, default=ROOT / "target/dist")
    parser.add_argument("--compression-level", type=int, choices=range(10), default=9)
    parser.add_argument("--repository-url", help="the source repository, for package metadata")
    arguments = parser.parse_args()
    if arguments.executable and len(arguments.targets) > 1:
        parser.error(f"--executable needs exactly one target, got {len(arguments.targets)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    writer = ArtifactWriter(
        arguments.output_directory, arguments.compression_level, arguments.repository_url
    )
    for target in arguments.targets:
        if not arguments.executable and arguments.profile == "release":
            renew_hot_code(target)
        path = arguments.executable or build_executable(target, arguments.profile)
        executable = path.read_bytes()
        writer.write_archive(target, executable)
        writer.write_wheel(PLATFORMS[target], executable)
        writer.write_npm_platform_package(PLATFORMS[target], executable)
    writer.write_npm_launcher_package()


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"release.py: {error}")
