import hashlib
import io
import json
import platform
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import ray
from ray.cluster_utils import Cluster

from donegate import Job
from donegate.ray import check_many

SMALL_NODE: dict[str, Any] = {
    "num_cpus": 1,
    "object_store_memory": 80 << 20,
    "node_ip_address": "127.0.0.1",
}


@pytest.fixture
def cluster(loopback_only: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[Cluster]:
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False, **SMALL_NODE)
        cluster.add_node(**SMALL_NODE)
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def list_actors() -> list[tuple[str, int]]:
    """Returns the node ID and restart count of each actor."""
    table = ray._private.state.actors()
    return [(actor["Address"]["NodeID"], int(actor["NumRestarts"])) for actor in table.values()]


def test_check_many_starts_one_actor_on_each_node(
    cluster: Cluster, create_workspace: Callable[[str, str], Path], criteria_file: Path
) -> None:
    workspace = create_workspace("passing", "42")
    node_ids = [node.node_id for node in cluster.list_all_nodes()]
    # Random placement would pass one call half of the time.
    for call_count in range(1, 5):
        assert all(list(check_many([workspace] * 2, criteria_file, chunk=1)))
        assert sorted(node_id for node_id, _ in list_actors()) == sorted(node_ids * call_count)


def test_check_many_yields_one_report_per_job_when_a_node_fails(
    cluster: Cluster,
    create_workspace: Callable[[str, str], Path],
    criteria_file: Path,
    tmp_path: Path,
) -> None:
    workspaces = [create_workspace("passing", "42"), create_workspace("failing", "41")]
    archives = [shutil.make_archive(str(workspace), "gztar", workspace) for workspace in workspaces]
    jobs = []
    for index in range(120):
        if index % 3 == 0:
            jobs.append(Job(archive=archives[index % 2]))
        else:
            jobs.append(Job(workspaces[index % 2]))
    jobs.append(Job(archive=tmp_path / "absent.tar"))
    with criteria_file.open("a") as criteria:
        criteria.write('[[check]]\nrun = "sleep 0.05"\n')
    [worker_node] = cluster.worker_nodes

    reports = []
    for report in check_many(jobs, criteria_file, chunk=4):
        reports.append(report)
        criteria_file.unlink(missing_ok=True)  # The actors must use the bundle.
        if len(reports) == 30:
            assert worker_node.node_id in [node for node, _ in list_actors()]
            cluster.remove_node(worker_node, allow_graceful=False)

    assert sorted(restart_count for _, restart_count in list_actors()) == [0, 1]
    expected = [(index, "incomplete" if index % 2 else "complete") for index in range(120)]
    expected.append((120, "error"))
    assert sorted((report.id, report.verdict) for report in reports) == expected


def create_tar(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def create_image(files: dict[str, bytes]) -> bytes:
    """Returns an OCI archive whose one layer has `files`."""
    contents = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def add_blob(kind: str, blob: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(blob).hexdigest()
        contents[f"blobs/sha256/{digest}"] = blob
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(blob)}

    layer = add_blob("layer.v1.tar", create_tar(files))
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = {"architecture": architecture, "os": "linux", "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "config": add_blob("config.v1+json", json.dumps(config).encode()),
        "layers": [layer],
    }
    manifests = [add_blob("manifest.v1+json", json.dumps(manifest).encode())]
    contents["index.json"] = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    return create_tar(contents)


def test_check_many_stores_an_image_once_on_each_node_and_removes_it(
    cluster: Cluster,
    create_workspace: Callable[[str, str], Path],
    create_patch: Callable[[str], str],
    tmp_path: Path,
) -> None:
    def list_copies() -> set[Path]:
        return set(Path(tempfile.gettempdir()).glob("donegate-images-*/*.tar"))

    base = create_workspace("base", "0\n")
    image = tmp_path / "image.tar"
    image.write_bytes(create_image({"expected.txt": b"42\n"}))
    criteria = {"check": [{"run": "cat /expected.txt value.txt", "expect_stdout": "42\n42"}]}
    jobs = [Job(patch=create_patch(str(40 + n % 4)), base=base, metadata=n) for n in range(12)]

    earlier_copies = list_copies()
    rewards, copies = {}, set()
    for report in check_many(jobs, criteria, root=image, actors_per_node=2, chunk=1):
        rewards[report.metadata] = report.reward
        copies |= {(path, path.stat().st_ino) for path in list_copies() - earlier_copies}

    assert rewards == {n: float(n % 4 == 2) for n in range(12)}
    assert len(copies) == len({path.parent for path, _ in copies}) == len(cluster.list_all_nodes())
    assert list_copies() <= earlier_copies
