//! `check --receipt`, the receipts of goals, and `verify`.

use data_encoding::BASE64;
use donegate_core::support::digest::Digest;
use serde_json::{Value, json};

use crate::bundle::make_key;
use crate::support::{Project, RunExt, get_repository_root, has_tools};

const CRITERIA: &str = r#"
outputs = ["dist/app"]
check = [
  { id = "greets", run = "grep hello a.txt" },
  { id = "native", run = "env printf '%s-%s' loud noise >&2" },
  { id = "module", module = "check.wasm" },
]"#;
const SIGNED: [&str; 4] = ["--receipt", "../receipt.json", "--key", "../key"];

fn prepare_passing_project(project: Project) -> Project {
    project
        .write_criteria(CRITERIA)
        .write("a.txt", "hello\n")
        .write(".gitignore", "dist\n*.log\n")
        .write("dist/app", "1");
    project
        .write_module(
            "check.wasm",
            r#"(module (memory (export "memory") 1) (func (export "_start")))"#,
        )
        .commit();
    project
}

fn read_json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

#[test]
fn receipt_records_tree_criteria_and_results() {
    let project = prepare_passing_project(Project::new());
    let report =
        project.check(&["--receipt", "../r.json", "--allow-env", "CI"]).expect_code(0).json();
    let receipt = read_json(&project, "../r.json");
    let commit = project.sh("git rev-parse HEAD").stdout;
    assert_eq!(receipt["subject"][0]["annotations"]["gitCommit"], commit.trim());

    let predicate = &receipt["predicate"];
    assert_eq!(predicate["result"], "PASSED");
    assert_eq!(predicate["passedTests"], json!(["greets", "native", "module"]));
    let module = json!({"sha256": Digest::from_content(std::fs::read(project.path("check.wasm")).unwrap()).to_hex()});
    assert_eq!(predicate["configuration"][1], json!({"name": "file check.wasm", "digest": module}));
    let details = &predicate["donegate"];
    assert_eq!(details["sandbox"], report["sandbox"]);
    assert_eq!(details["capabilities"]["allow_env"], json!(["CI"]));
    assert_eq!(
        details["checks"][0]["stdout"],
        json!({"sha256": Digest::from_content("hello\n").to_hex(), "bytes": 6})
    );
    assert_eq!(
        details["checks"][1]["stderr"],
        json!({"sha256": Digest::from_content("loud-noise").to_hex(), "bytes": 10})
    );
    assert_eq!(details["checks"][2]["module"], module);
    assert!(!project.read("../r.json").contains("loud-noise"));

    project.sh("git pack-refs --all").expect_code(0);
    project.check(&["--receipt", "../r.json", "--receipt-output"]).expect_code(0);
    let again = read_json(&project, "../r.json");
    assert_eq!(again["predicate"]["donegate"]["checks"][1]["stderr"]["text"], "loud-noise");
    assert_eq!(again["subject"], receipt["subject"]);
}

#[test]
fn output_digest_covers_truncated_output() {
    let project = Project::new();
    project.check(&["--run", "head -c 3000000 /dev/zero", "--receipt", "../r.json"]).expect_code(0);
    let stdout = &read_json(&project, "../r.json")["predicate"]["donegate"]["checks"][0]["stdout"];
    assert_eq!(
        *stdout,
        json!({"sha256": Digest::from_content(vec![0; 3_000_000]).to_hex(), "bytes": 3_000_000})
    );
}

#[test]
fn verify_accepts_only_the_evaluated_tree() {
    let project = prepare_passing_project(Project::new());
    for _ in 0..2 {
        project.check(&["--receipt", "receipt.json"]).expect_code(0);
    }
    let verify = || project.run(&["verify", "receipt.json"]);
    project.sh("touch a.txt dev.log && git add -A && git commit -qm receipt").expect_code(0);
    verify().expect_code(0);
    for (change, undo, named) in [
        ("echo more >> a.txt", "git checkout -q .", "a.txt (modified)"),
        ("chmod +x a.txt", "git checkout -q .", "a.txt (modified)"),
        ("rm a.txt", "git checkout -q .", "a.txt (removed)"),
        ("touch new", "rm new", "new (added)"),
        ("cp receipt.json settings.json", "rm settings.json", "settings.json (added)"),
        ("printf 2 > dist/app", "printf 1 > dist/app", "dist/app (modified)"),
    ] {
        project.sh(change).expect_code(0);
        verify().expect_code(1).expect_text(named);
        project.sh(undo).expect_code(0);
        verify().expect_code(0);
    }
}

#[test]
fn only_trusted_signature_is_authentic() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    let signer = make_key(&project, "key");
    make_key(&project, "other");
    project.check(&SIGNED).expect_code(0);
    project.check(&["--receipt", "../plain.json"]).expect_code(0);

    // Someone else, with a copy of the tree and nothing of the signer's state.
    let reader = Project::unprivileged();
    project
        .sh(&format!("cp -r . {0} && cp ../*.pub ../*.json {0}/..", reader.root.display()))
        .expect_code(0);
    reader.chown_to_user(&reader.base);
    let verify = |arguments: &[&str]| reader.donegate(&["verify"]).args(arguments).run();
    verify(&["../receipt.json", "--trust", "../key.pub"])
        .expect_code(0)
        .expect_text("authentic")
        .expect_text(&signer);
    reader.write("../policy.toml", "trusted_signers = ['key.pub']");
    let result =
        verify(&["../receipt.json", "--policy", "../policy.toml", "--json"]).expect_code(0).json();
    assert_eq!((&result["holds"], &result["authentic"]), (&json!(true), &json!(true)));

    let mut envelope = read_json(&reader, "../receipt.json");
    let payload =
        String::from_utf8(BASE64.decode(envelope["payload"].as_str().unwrap().as_bytes()).unwrap())
            .unwrap();
    envelope["payload"] = BASE64.encode(payload.replace("PASSED", "WARNED").as_bytes()).into();
    reader.write("../altered.json", envelope.to_string());
    envelope["signatures"] = json!([]);
    reader.write("../stripped.json", envelope.to_string());
    for (arguments, code) in [
        (&["../receipt.json", "--trust", "../other.pub"][..], 1),
        (&["../altered.json", "--trust", "../key.pub"], 1),
        (&["../stripped.json", "--trust", "../key.pub"], 1),
        (&["../plain.json", "--trust", "../key.pub"], 1),
        (&["../plain.json"], 0),
        (&["../receipt.json"], 2),
        (&["../receipt.json", "--rerun"], 0),
    ] {
        verify(arguments).expect_code(code).expect_no_text("authentic");
    }
}

#[test]
fn independent_libraries_accept_a_receipt() {
    if !has_tools(&["ssh-keygen", "in-toto-python"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    make_key(&project, "key");
    make_key(&project, "other");
    project.check(&SIGNED).expect_code(0);
    let script = get_repository_root().join("tests/e2e/verify_receipt.py");
    let verify =
        |key| project.command("in-toto-python").arg(&script).args(["../receipt.json", key]).run();
    assert_eq!(verify("../key.pub").expect_code(0).stdout, "PASSED greets native module\n");
    verify("../other.pub").expect_code(1).expect_text("VerificationError");
}

#[test]
fn rerun_rejects_forged_receipt() {
    let project = prepare_passing_project(Project::new());
    project.write("a.txt", "goodbye\n");
    project.check(&["--receipt", "../r.json"]).expect_code(1);
    project.run(&["verify", "../r.json"]).expect_code(1).expect_text("greets failing");

    let mut receipt = read_json(&project, "../r.json");
    receipt["predicate"]["result"] = "PASSED".into();
    receipt["predicate"]["failedTests"] = json!([]);
    project.write("../r.json", receipt.to_string());
    project.run(&["verify", "../r.json"]).expect_code(0).expect_text("proves nothing");
    project.run(&["verify", "../r.json", "--rerun"]).expect_code(1).expect_text("check greets");
}

#[test]
fn rerun_uses_the_verifiers_capabilities() {
    let project = Project::new();
    let run = |arguments: &[&str]| project.donegate(arguments).env("CANARY", "1").run();
    run(&["check", "--run", "printenv CANARY", "--allow-env", "CANARY", "--receipt", "../r.json"])
        .expect_code(0);
    run(&["verify", "../r.json", "--rerun"]).expect_code(1);
    run(&["verify", "../r.json", "--rerun", "--allow-env", "CANARY"]).expect_code(0);
}

#[test]
fn verify_can_require_criteria_or_a_bundle() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    make_key(&project, "key");
    project.run(&["bundle", "pack", "-o", "../team.gate"]).expect_code(0);
    project
        .write("../weak.toml", "check = [{ run = 'true' }]")
        .write("../whole.toml", "include = [{ ref = 'team.gate' }]");
    project.sh("rm check.wasm").expect_code(0);
    let verify = |arguments: &[&str]| {
        project.donegate(&["verify", "../receipt.json", "--rerun"]).args(arguments).run()
    };
    for (criteria, code) in [("../whole.toml", 0), ("../weak.toml", 1)] {
        project.donegate(&["check", criteria]).args(SIGNED).run().expect_code(0);
        verify(&["--criteria", "../whole.toml"]).expect_code(code);
        verify(&["--require", "../team.gate", "--trust", "../key.pub"]).expect_code(code);
        verify(&["--require", "../team.gate"]).expect_code(2).expect_text("any receipt can claim");
    }
}

#[test]
fn goal_receipt_requires_verified_completion() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    make_key(&project, "key");
    let id =
        project.run(&["goal", "new", "Greet", "--json"]).expect_code(0).json()["goal"]["id"].take();
    let complete = || project.donegate(&["goal", "complete"]).args(SIGNED).run();
    project.write("a.txt", "goodbye\n");
    complete().expect_code(1);
    project.run(&["goal", "receipt"]).expect_code(1).expect_text("is active");
    assert!(!project.path("../receipt.json").exists());

    project.write("a.txt", "hello again\n");
    complete().expect_code(0);
    let verified =
        project.run(&["verify", "../receipt.json", "--trust", "../key.pub", "--rerun", "--json"]);
    assert_eq!(verified.expect_code(0).json()["goal"]["id"], id);

    // A later receipt still attests the tree and the commit of the completion.
    project.write("a.txt", "changed\n").commit();
    let later = project.run(&["goal", "receipt", "--key", "../key"]).expect_code(0);
    assert_eq!(later.stdout, project.read("../receipt.json"));

    let unmeasured = Project::new();
    unmeasured
        .run(&["goal", "new", "Think", "--criterion", "it is thought through"])
        .expect_code(0);
    unmeasured
        .run(&["goal", "complete", "--receipt", "r.json"])
        .expect_code(2)
        .expect_text("nothing is measured");
    unmeasured.run(&["goal", "complete"]).expect_code(0);
    unmeasured
        .run(&["goal", "receipt", "-o", "r.json"])
        .expect_code(1)
        .expect_text("nothing was measured");
    assert!(!unmeasured.path("r.json").exists());
}

#[test]
fn receipt_overwrites_only_receipts_and_is_removed_on_error() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    project.check(&["--receipt", "a.txt"]).expect_code(2).expect_text("is not a receipt");
    assert_eq!(project.read("a.txt"), "hello\n");

    make_key(&project, "workspace/key");
    project
        .check(&["--receipt", "r.json", "--key", "key"])
        .expect_code(2)
        .expect_text("keep the key outside");

    project.check(&["--receipt", "r.json"]).expect_code(0);
    project.write_criteria("check = [{ run = 'true', needs = ['net'] }]");
    project.check(&["--receipt", "r.json"]).expect_code(3).expect_text("there is no receipt");
    assert!(!project.path("r.json").exists());
}

#[test]
fn malformed_receipt_is_rejected_with_the_cause() {
    let project = prepare_passing_project(Project::new());
    project.check(&["--receipt", "../r.json"]).expect_code(0);
    let text = project.read("../r.json");
    for (text, cause) in [
        (text[..200].to_owned(), "not JSON"),
        ("[]".to_owned(), "not an in-toto Statement"),
        (text.replace("\"version\": 1", "\"version\": 2"), "upgrade donegate"),
        (text.replace("grep hello", "grep hullo"), "do not match their digest"),
        (
            json!({"payloadType": "text/plain", "payload": "", "signatures": []}).to_string(),
            "not of type",
        ),
    ] {
        project
            .write("../bad.json", text)
            .run(&["verify", "../bad.json"])
            .expect_code(2)
            .expect_text(cause);
    }
    project.write("../windows.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    project.run(&["verify", "../windows.json"]).expect_code(0);
}

#[test]
fn verify_with_require_sandbox_rejects_a_weaker_tier() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = prepare_passing_project(Project::new());
    make_key(&project, "key");
    let verify =
        |arguments: &[&str]| project.donegate(&["verify", "../receipt.json"]).args(arguments).run();
    let require = |tier| verify(&["--trust", "../key.pub", "--require-sandbox", tier]);
    project.donegate(&["check", "--sandbox", "none"]).args(SIGNED).run().expect_code(0);
    verify(&["--trust", "../key.pub"]).expect_code(0);
    require("landlock").expect_code(1).expect_text("sandbox none, and landlock or stronger");

    project.donegate(&["check", "--sandbox", "namespaces"]).args(SIGNED).run().expect_code(0);
    require("landlock").expect_code(0);
    require("namespaces").expect_code(0);
    require("wasi").expect_code(1);

    // An unsigned receipt can claim any tier, so the rerun must have it too.
    project.check(&["--receipt", "../receipt.json"]).expect_code(0);
    verify(&["--require-sandbox", "namespaces"]).expect_code(2).expect_text("--trust or --rerun");
    verify(&["--require-sandbox", "namespaces", "--rerun"]).expect_code(0);
    let run = verify(&["--require-sandbox", "namespaces", "--rerun", "--sandbox", "none"]);
    run.expect_code(1).expect_text("the rerun was evaluated in sandbox none");
}
