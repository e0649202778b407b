//! Checks in a `--root` of Debian's packages.

use serde_json::{Value, json};

use super::mounts::write_checks;
use super::wat::build_exec_module;
use crate::bundle::registry::Registry;
use crate::support::{
    Project, RunExt, find_installed, get_repository_root, has_tools, ignore_test,
};

fn find_image(name: &str) -> Option<String> {
    find_installed(&format!("image/{name}")).map(|path| path.display().to_string())
}

fn inspect_digest(project: &Project, image: &str) -> String {
    let command = format!("skopeo inspect --tls-verify=false --format '{{{{.Digest}}}}' {image}");
    project.sh(&command).expect_code(0).stdout.trim().to_owned()
}

#[test]
fn image_is_a_writable_root_with_its_environment_and_none_of_the_host() {
    let Some(image) = find_image("shell.tar") else { return };
    for project in Project::for_each_user() {
        project.write("answer", "42\n").write(project.home.join("canary"), "");
        let command = "sh -ec 'test $(id -un):$HOME:$IMAGE_NAME:$(pwd -P) = root:/root:shell:/app
            test -z \"$LANG\"; rm -r /usr/share/*; mkdir -p /logs; echo new > /logs/file; chmod 0 /logs/file
            echo changed > /etc/passwd; : > /dev/null; : > /tmp/file; grep -q localhost /etc/hosts'";
        project.write_module("exec.wasm", &build_exec_module("grep -q changed /etc/passwd"));
        write_checks(
            &project,
            json!([
                {"run": "grep -q ^root /etc/passwd && grep -q 42 /app/answer && test ! -e /usr/bin/git"},
                {"run": format!("test ! -e {}/canary", project.home.display())},
                {"run": command},
                {"run": "grep -q new /logs/file"},
                {"module": "exec.wasm"},
            ]),
        );
        // The second run has the cached image, which the first must not have changed.
        for _ in 0..2 {
            let report = project.check(&["--root", &image]).expect_statuses(&["pass"; 5]).json();
            assert_eq!(report["checks"][0]["engine"], "compiled");
        }
    }
}

#[test]
fn documented_harbor_criteria_follow_the_reward_file() {
    let Some(image) = find_image("shell.tar") else { return };
    let page = std::fs::read_to_string(get_repository_root().join("docs/environments.md")).unwrap();
    let criteria = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let project = Project::unprivileged();
    let script = "grep -c done /app/status > /logs/verifier/reward.txt\nexit 0";
    project.write_criteria(criteria).write("../tests/test.sh", script);
    for (status, code) in [("started", 1), ("done", 0)] {
        project.write("status", status);
        project.check(&["--root", &image, "--mount", "../tests:/tests"]).expect_code(code);
    }
}

#[test]
fn parallel_checks_have_separate_roots_and_a_dependent_sees_both() {
    let Some(image) = find_image("shell.tar") else { return };
    for project in Project::for_each_user() {
        project.write("../tests/old", "");
        let format_writer = |own: &str, other: &str| {
            let run = format!(
                "sh -ec 'test ! -e /etc/{other}; touch /etc/{own} /tests/{own} /app/{own}'"
            );
            json!({"id": own, "depends_on": [], "run": run})
        };
        let service =
            json!({"id": "idle", "run": "sleep 600", "ready": "test $IMAGE_NAME = shell"});
        let checks = json!([
            format_writer("a", "b"),
            format_writer("b", "a"),
            {"id": "c", "depends_on": [], "run": "rm /usr/bin/yes /tests/old"},
            {"depends_on": ["a", "b", "c"],
             "run": "ls /{etc,tests,app}/{a,b} && test ! -e /usr/bin/yes && test ! -e /tests/old"},
        ]);
        for services in [json!([]), json!([service])] {
            project
                .write("donegate.json", json!({"check": checks, "service": services}).to_string());
            project
                .check(&["--root", &image, "--mount", "../tests:/tests", "--jobs", "3"])
                .expect_statuses(&["pass"; 4]);
        }
    }
}

#[test]
fn documented_postgresql_service_runs_in_a_root() {
    let Some(root) = find_image("shell/rootfs") else { return };
    if !std::path::Path::new("/usr/lib/postgresql").exists() {
        return ignore_test("PostgreSQL is not installed");
    }
    let page = std::fs::read_to_string(get_repository_root().join("docs/parallel.md")).unwrap();
    let example = page.split("```toml\n").find(|block| block.starts_with("[[service]]")).unwrap();
    let service = example.split("[[check]]").next().unwrap();
    let check = r#"[[check]]
        run = "test $(id -u) = 0 && psql -h 127.0.0.1 -U postgres -qAtc 'select 6 * 7'"
        expect_stdout = "42""#;
    for project in Project::for_each_user() {
        project.write("../passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n");
        project.write_criteria(&[service, check].concat());
        // The host's programs, since an image with PostgreSQL takes too long to build.
        let mounts = ["--mount", "/usr:/usr", "--mount", "../passwd:/etc/passwd"];
        project.check(&[&["--root", &root][..], &mounts].concat()).expect_code(0);
    }
}

#[test]
fn reporter_base_run_and_canary_work_in_a_directory_root() {
    let Some(root) = find_image("python/rootfs") else { return };
    let project = Project::unprivileged();
    let tests = "import unittest\nfrom calc import double\nclass T(unittest.TestCase):
    def test_five(self): self.assertEqual(double(5), 10)\n";
    for directory in ["../base", "."] {
        project.write(format!("{directory}/calc.py"), "def double(n): return n + 2\n");
        project.write(format!("{directory}/test_calc.py"), tests);
    }
    let run_check = || {
        let flags = ["--root", &root, "--workspace-path", "/app", "--base", "../base"];
        project.check(&[&flags[..], &["--run", "python3 -m unittest"]].concat())
    };
    let get_results = |report: Value| report["checks"][0]["tests"].clone();
    let results = get_results(run_check().expect_code(1).json());
    assert_eq!(results["preexisting"], json!(["test_calc.py::T::test_five"]), "{results}");

    project.write("calc.py", "def double(n): return n * 2\n");
    assert_eq!(get_results(run_check().expect_code(0).json())["canary"], "failed");

    let cheat = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\ndouble = abs\n";
    project.write("calc.py", cheat);
    run_check().expect_code(1).expect_text("canary_survived");
}

#[test]
fn base_files_are_readable_when_the_workspace_path_covers_the_state_directory() {
    let Some(root) = find_image("shell/rootfs") else { return };
    let project = Project::new();
    project.write("../base/old", "old").write("new", "new");
    let workspace_path = project.base.to_str().unwrap();
    let command = "grep -q old \"$DONEGATE_BASE/old\" && grep -q new \"$DONEGATE_CHANGED_FILES\"";
    let flags = ["--root", &root, "--workspace-path", workspace_path, "--base", "../base"];
    project.check(&[&flags[..], &["--run", command]].concat()).expect_code(0);
}

#[test]
fn registry_image_is_pulled_once_and_runs_offline_by_digest() {
    let Some(archive) = find_image("shell.tar") else { return };
    if !has_tools(&["docker-registry", "skopeo"]) {
        return;
    }
    let (author, user) = (Project::new(), Project::unprivileged());
    let registry = Registry::open(&author);
    let tag = registry.format_reference("tasks/shell:v1");
    // Docker's manifest format has no zstd layers.
    let push = format!(
        "skopeo copy --dest-compress-format gzip oci-archive:{archive} oci:gzip:v1 &&
            skopeo copy --dest-tls-verify=false --format v2s2 oci:gzip:v1 docker://{tag}"
    );
    author.sh(&push).expect_code(0);
    let digest = inspect_digest(&author, &format!("docker://{tag}"));

    let criteria = json!({"check": [{"run": "sh -c 'test $IMAGE_NAME = shell'"}]});
    let job = json!({"id": 1, "workspace": user.root, "criteria": criteria, "root": tag});
    let count_downloads = || {
        let log = author.read("../registry/log");
        let lines = log.lines().filter(|line| line.contains("response completed"));
        lines.filter(|line| line.contains("/blobs/") && line.contains("donegate")).count()
    };
    for _ in 0..2 {
        let mut batch = user.donegate(&["-C", "..", "batch", "-j3"]);
        batch.run_with_input(format!("{job}\n").repeat(3)).expect_code(0);
        // The configuration and the layer.
        assert_eq!(count_downloads(), 2);
    }
    let missing = registry.format_reference("tasks/shell:v2");
    user.run(&["exec", "--root", &missing, "true"]).expect_text("no such image");

    let pinned = registry.format_reference(&format!("tasks/shell@{digest}"));
    drop(registry);
    user.run(&["exec", "--root", &pinned, "printenv IMAGE_NAME"])
        .expect_text("shell")
        .expect_code(0);
    user.check(&["--root", &tag, "--run", "test -d /app"])
        .expect_code(3)
        .expect_text("cannot be reached");
}

#[test]
fn receipt_records_the_image_digest_and_a_policy_can_require_it() {
    let Some(image) = find_image("shell.tar") else { return };
    if !has_tools(&["skopeo"]) {
        return;
    }
    let project = Project::new();
    project.write("answer", "42");
    let digest = inspect_digest(&project, &format!("oci-archive:{image}"));
    let check = ["--run", "grep -q 42 /app/answer"];
    let receipt = ["--root", &image, "--receipt", "../receipt.json"];
    project.check(&[&check[..], &receipt].concat()).expect_code(0);
    project.run(&["verify", "../receipt.json"]).expect_text(&digest);

    for (expected_digest, code) in [(digest.clone(), 0), (format!("sha256:{}", "0".repeat(64)), 2)]
    {
        let policy = "../policy.json";
        project.write(policy, json!({"root": image, "root_digest": expected_digest}).to_string());
        project.donegate(&["check", "--policy"]).arg(policy).args(check).run().expect_code(code);
    }
}

#[test]
fn check_that_changes_the_root_bash_fails_the_next_check_without_an_error() {
    let Some(root) = find_image("shell/rootfs") else { return };
    let project = Project::new();
    for command in [
        "rm /usr/bin/bash",
        "rm /usr/bin/bash && touch /usr/bin/bash",
        "rm /lib*",
        "cp -p --remove-destination /usr/bin/true /usr/bin/bash",
    ] {
        project
            .check(&["--root", &root, "--run", command, "--run", "sh -c 'exit 0'"])
            .expect_statuses(&["pass", "fail"]);
    }
}
