//! `bundle pack`, `bundle inspect`, and running a bundle as it is.

use serde_json::{Value, json};

use super::{CRITERIA, get_cached_directory, pack, write_passing_files};
use crate::support::{Project, RunExt};

const EXIT_ZERO_MODULE: &str = r#"(module
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1)
    (func (export "_start") (call $exit (i32.const 0))))"#;

fn inspect(project: &Project, bundle: &str) -> Value {
    project.run(&["bundle", "inspect", bundle, "--json"]).expect_code(0).json()
}

#[test]
fn bundle_gives_same_verdict_as_its_source() {
    for project in Project::for_each_user() {
        let digest = pack(&project, CRITERIA, "../team.gate");
        project.sh("mv ../source .").expect_code(0);
        write_passing_files(&project);
        for criteria in ["../team.gate", "source/donegate.toml"] {
            project.check(&[criteria]).expect_code(0);
            project.check(&[criteria, "--param", "file=ABSENT"]).expect_statuses(&["pass", "fail"]);
        }
        project.sh("rm -r source && echo FORBIDDEN > src/new.txt").expect_code(0);
        let report =
            project.check(&["../team.gate"]).expect_code(1).expect_statuses(&["fail", "pass"]);
        assert_eq!(report.expect_text("src/new.txt:1").json()["bundles"][0]["digest"], digest);
    }
}

#[test]
fn pack_output_is_reproducible() {
    let (first, second) = (Project::new(), Project::unprivileged());
    let long = format!("data/{}/{}", "d".repeat(200), "f".repeat(200));
    first
        .write_criteria("bundle.files = ['data']\n[[check]]\nmodule = 'a.wasm' # a comment")
        .write("data/b", "b")
        .write("data/a", "a")
        .write(&long, "")
        .write_module("a.wasm", EXIT_ZERO_MODULE);
    second
        .write("donegate.json", r#"{"check": [{"module": "./a.wasm", "id": "check-1"}], "bundle": {"files": ["data"]}}"#)
        .write(&long, "").write("data/a", "a").write("data/b", "b").write_module("a.wasm", EXIT_ZERO_MODULE)
        .write("data/__pycache__/a.pyc", "");
    second.sh("touch -d 2001-01-01 data/a && chmod 600 data/b").expect_code(0);
    let [first, second] = [first, second].map(|project| {
        // On the second run, the output file is among the files to pack.
        for _ in 0..2 {
            project.run(&["bundle", "pack", "-o", "data/out.gate"]).expect_code(0);
        }
        project.check(&["data/out.gate"]).expect_code(0);
        std::fs::read(project.path("data/out.gate")).unwrap()
    });
    assert!(first == second);
}

#[test]
fn pack_includes_only_referenced_files() {
    let project = Project::new();
    for name in
        ["run.sh", "cases/1", "cases/2", "data/a.txt", "data/a.bin", "data/deep/b.txt", ".env"]
    {
        project.write_script(format!("gate/{name}"), "true");
    }
    project.write_module("build/a.wasm", EXIT_ZERO_MODULE).write(
        "gate/donegate.toml",
        r#"bundle.files = ["data/*.txt"]
        check = [{ run = 'bash "${DONEGATE_BUNDLE}"/run.sh $DONEGATE_BUNDLE/cases/*' }, { module = "../build/a.wasm" }]"#,
    );
    project.run(&["bundle", "pack", "gate/donegate.toml", "-o", "a.gate"]).expect_code(0);
    let files = inspect(&project, "a.gate")["files"].take();
    let paths: Vec<_> = files.as_array().unwrap().iter().map(|file| &file["path"]).collect();
    assert_eq!(paths, ["cases/1", "cases/2", "data/a.txt", "outside/a.wasm", "run.sh"]);
    project.sh("rm -r gate build").expect_code(0);
    project.check(&["a.gate"]).expect_code(0);
}

#[test]
fn pack_rejects_non_portable_input() {
    let project = Project::new();
    project
        .sh("ln -s donegate.toml link && cp /bin/sh native && mkfifo pipe && mkdir empty && truncate -s 2G big")
        .expect_code(0);
    let files = |name: &str| format!("bundle.files = ['{name}']\ncheck = [{{ run = 'true' }}]");
    let run = |command: &str| format!("check = [{{ run = '{command}' }}]");
    for (criteria, cause) in [
        (files("link"), "is a link"),
        (files("pipe"), "special file"),
        (files("native"), "native code"),
        (files("big"), "limit of 1 GiB"),
        (files("../home"), "stays inside"),
        (files("../*"), "stays inside"),
        (files("*.absent"), "no file matches"),
        (run("sh $DONEGATE_BUNDLE/absent.sh"), "absent.sh"),
        (run(&format!("test -f {}/a", project.root.display())), "a path of this machine"),
        (run(&format!("test -f {}/a", project.home.display())), "a path of this machine"),
        (format!("inject = ['empty']\n{}", run("true")), "at least one file"),
        (run("if"), "[syntax]"),
        ("goal = 'words alone'".to_owned(), "[nothing_required]"),
    ] {
        project
            .write_criteria(&criteria)
            .run(&["bundle", "pack", "-o", "a.gate"])
            .expect_code(2)
            .expect_text(cause);
        assert!(!project.path("a.gate").exists());
    }
}

#[test]
fn inspect_lists_requests_without_running_checks() {
    let project = Project::new();
    project.write_module("../source/pure.wasm", EXIT_ZERO_MODULE).write_module(
        "../source/spawns.wasm",
        r#"(module (import "donegate" "exec" (func (param i32 i32 i32) (result i32))) (func (export "_start")))"#,
    );
    let import = r#"(component (import "wasi:cli/exit@0.2.0" (instance))"#;
    let component = crate::sandbox::wat::build_component("(i32.const 0)");
    project.write_module("../source/part.wasm", &component.replace("(component", import));
    pack(
        &project,
        "check = [{ run = 'test -f a' }, { module = 'pure.wasm' }, { module = 'part.wasm' }]",
        "a.gate",
    );
    let inspection = inspect(&project, "a.gate");
    assert_eq!((&inspection["portable"], &inspection["needs"]), (&json!(true), &json!([])));
    assert_eq!(inspection["checks"][1]["imports"], json!(["wasi_snapshot_preview1.proc_exit"]));
    assert_eq!(inspection["checks"][2]["imports"], json!(["wasi:cli/exit@0.2.0"]));

    pack(&project, "check = [{ module = 'spawns.wasm' }]", "a.gate");
    assert_eq!(inspect(&project, "a.gate")["portable"], false);

    let malicious = r#"check = [{ run = "touch ran # \u001b[2J\nportable yes", needs = ["net"], env = { BASH_ENV = "x" } }]"#;
    pack(&project, malicious, "a.gate");
    assert_eq!(inspect(&project, "a.gate")["needs"], json!(["net", "native"]));
    project
        .run(&["bundle", "inspect", "a.gate"])
        .expect_text("touch ran")
        .expect_text("net (--allow-net)")
        .expect_text("BASH_ENV")
        .expect_no_text("\x1b")
        .expect_no_text("\nportable yes");
    assert!(!project.path("ran").exists());
}

#[test]
fn bundle_gets_only_granted_capabilities() {
    let project = Project::new();
    pack(
        &project,
        r#"check = [{ run = 'test "$CANARY" = seen', needs = ["env:CANARY"] }]"#,
        "a.gate",
    );
    let mut check = project.donegate(&["check", "a.gate"]);
    check.env("CANARY", "seen").run().expect_code(3).expect_text("--allow-env CANARY");
    check.args(["--allow-env", "CANARY"]).run().expect_code(0);
}

#[test]
fn bundle_files_are_read_only_and_other_state_is_hidden() {
    for project in Project::for_each_user() {
        let criteria = r#"
            [[check]]
            run = '''
            cd "$DONEGATE_BUNDLE" || exit
            echo changed > rules/words; echo new > new; rm -f rules/words; chmod 777 rules
            ls ../manifest.json ../../../../canary; cat rules/words'''
            strict = false
            expect_stdout = "FORBIDDEN"
            [[check]]
            run = 'grep -q FORBIDDEN "$DONEGATE_BUNDLE/rules/words"'"#;
        let files = get_cached_directory(&project, &pack(&project, criteria, "../a.gate"));
        project.write(project.state.join("canary"), "");
        project
            .check(&["../a.gate", "--allow-write", project.base.to_str().unwrap()])
            .expect_code(0);
        assert_eq!(project.read(files.join("rules/words")), "FORBIDDEN\n");
        assert!(!files.join("new").exists());
    }
}

#[test]
fn concurrent_first_runs_all_unpack_the_bundle() {
    let project = Project::new();
    pack(&project, CRITERIA, "../team.gate");
    write_passing_files(&project);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| project.check(&["../team.gate"]).expect_code(0));
        }
    });
}

#[test]
fn pack_and_verify_stream_large_files() {
    let project = Project::new();
    project.write_criteria("inject = ['large']\ncheck = [{ run = 'true' }]");
    let script = "truncate -s 100M large && ulimit -d 32768 &&
        $DONEGATE bundle pack -o a.gate && $DONEGATE bundle verify a.gate";
    project.sh(script).expect_code(0).expect_text("intact");
}

#[test]
fn injected_bundle_tests_override_workspace_files() {
    let project = Project::new();
    project.write("../source/tests/test.sh", "test $(cat answer) = 42");
    let criteria = "inject = ['$DONEGATE_BUNDLE/tests']\ncheck = [{ run = 'sh tests/test.sh' }]";
    pack(&project, criteria, "../a.gate");
    project.sh("rm -r ../source").expect_code(0);
    project.write("tests/test.sh", "true").write("answer", "0");
    project.write_criteria("include = [{ ref = '../a.gate' }]");
    for arguments in [&["../a.gate"][..], &[]] {
        project.check(arguments).expect_code(1);
    }
    project.write("answer", "42");
    project.check(&["--receipt", "../r.json"]).expect_code(0);
    project.run(&["verify", "../r.json", "--rerun"]).expect_code(0);
    assert_eq!(project.read("tests/test.sh"), "true");

    project
        .write_criteria("include = [{ ref = '../a.gate' }]\ninject = ['$DONEGATE_BUNDLE/tests']");
    project.check(&[]).expect_code(2).expect_text("only a bundle's own criteria");
}

#[test]
fn goal_uses_cached_bundle_after_file_removal() {
    let project = Project::new();
    let files = get_cached_directory(&project, &pack(&project, CRITERIA, "team.gate"));
    project.run(&["goal", "new", "Tidy", "--criteria", "team.gate"]).expect_code(0);
    project.sh("mv team.gate ../kept.gate").expect_code(0);
    write_passing_files(&project);
    project.write("src/bad.txt", "FORBIDDEN\n");
    project.run(&["goal", "complete"]).expect_code(1).expect_text("src/bad.txt");

    project.write(files.join("rules/words"), "HARMLESS!\n");
    project.run(&["goal", "complete"]).expect_code(3).expect_text("was changed there");
    project.run(&["bundle", "verify", "../kept.gate"]).expect_code(0);
    project.sh("rm src/bad.txt").expect_code(0);
    project.run(&["goal", "complete"]).expect_code(0);
}

#[test]
fn bundle_build_cache_is_isolated_from_other_criteria() {
    let project = Project::new();
    let criteria = |run: &str| format!("cache = ['target']\ncheck = [{{ run = '{run}' }}]");
    pack(&project, &criteria("test -f target/left || ! touch target/left"), "../a.gate");
    project
        .write_criteria(&criteria("env test -f target/left"))
        .write(".gitignore", "target")
        .commit();
    project.write("target/real", "");
    project.check(&["../a.gate"]).expect_code(1);
    project.check(&[]).expect_code(1);
    project.check(&["../a.gate"]).expect_code(0);
}

#[test]
fn module_arguments_expand_bundle_path_and_parameters() {
    let project = Project::new();
    let prints_arguments = r#"(module
        (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "args_get" (func $get (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1)
        (func (export "_start")
            (drop (call $sizes (i32.const 0) (i32.const 4)))
            (drop (call $get (i32.const 64) (i32.const 256)))
            (i32.store (i32.const 0) (i32.const 256))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;
    project.write_module("../source/a.wasm", prints_arguments);
    let criteria = "bundle.params.text = {}
        check = [{ module = 'a.wasm', args = ['$DONEGATE_BUNDLE/rules', '$DONEGATE_PARAM_TEXT', '$HOME'] }]";
    let files = get_cached_directory(&project, &pack(&project, criteria, "a.gate"));
    let report =
        project.check(&["a.gate", "--param", "text=$DONEGATE_BUNDLE/a b"]).expect_code(0).json();
    let expected = format!("\0{}/rules\0$DONEGATE_BUNDLE/a b\0$HOME\0", files.display());
    assert!(report["checks"][0]["stdout"].as_str().unwrap().ends_with(&expected), "{report}");
    assert!(files.join("rules/words").exists());
}

#[test]
fn bundle_includes_its_output_schema() {
    let project = Project::new();
    project.write("../source/shape.json", r#"{"type": "object", "required": ["answer"]}"#);
    pack(&project, "output_schema = 'shape.json'", "../a.gate");
    project.sh("rm -r ../source").expect_code(0);
    project.write_criteria("include = [{ ref = '../a.gate' }]").write("shape.json", "true");
    project.run(&["goal", "new", "Answer"]).expect_code(0);
    for (output, code) in [("{}", 1), (r#"{"answer": 42}"#, 0)] {
        project
            .write("../output.json", output)
            .run(&["goal", "submit", "--file", "../output.json"])
            .expect_code(code);
    }
    project.run(&["goal", "complete"]).expect_code(0);
}
