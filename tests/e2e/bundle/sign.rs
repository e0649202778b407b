//! `bundle sign`, `bundle verify`, and demanding a trusted signer.

use serde_json::json;

use super::{CRITERIA, make_key, pack, write_passing_files};
use crate::support::{Project, RunExt, has_tools};

/// A passing workspace, with `../plain.gate` and `../signed.gate`, which only `../key` has signed.
fn create_signed_project() -> Option<(Project, String)> {
    has_tools(&["ssh-keygen"]).then(|| {
        let project = Project::new();
        write_passing_files(&project);
        let digest = pack(&project, CRITERIA, "../plain.gate");
        make_key(&project, "other");
        let signer = make_key(&project, "key");
        let sign = ["bundle", "sign", "../plain.gate", "--key", "../key", "-o", "../signed.gate"];
        project.run(&sign).expect_code(0).expect_text(&digest).expect_text(&signer);
        (project, signer)
    })
}

#[test]
fn verify_trusts_only_listed_keys() {
    let Some((project, signer)) = create_signed_project() else {
        return;
    };
    let verify = |arguments: &[&str]| {
        project.donegate(&["bundle", "verify", "--json"]).args(arguments).run()
    };
    for (arguments, code, trusted) in [
        (&["../signed.gate", "--trust", "../key.pub"][..], 0, true),
        (&["../signed.gate", "--trust", "../other.pub"], 1, false),
        (&["../signed.gate"], 0, false),
    ] {
        let result = verify(arguments).expect_code(code).json();
        assert_eq!((&result["trusted"], &result["signers"]), (&json!(trusted), &json!([signer])));
    }
    // The cache has this digest now, but the other file's signature must not apply.
    verify(&["../plain.gate", "--trust", "../key.pub"]).expect_code(1);
}

#[test]
fn openssh_verifies_the_signature() {
    let Some((project, _)) = create_signed_project() else { return };
    project.sh("tar -xf ../signed.gate").expect_code(0);
    let index: serde_json::Value = serde_json::from_str(&project.read("index.json")).unwrap();
    let manifest = &index["manifests"][0];
    project
        .write("signature", manifest["annotations"]["vnd.donegate.signatures"].as_str().unwrap());
    project.write("allowed", format!("team {}", project.read("../key.pub")));
    let blob = manifest["digest"].as_str().unwrap().replace(':', "/");
    let verify = format!(
        "ssh-keygen -Y verify -f allowed -I team -n donegate-bundle -s signature < blobs/{blob}"
    );
    project.sh(&verify).expect_code(0).expect_text("Good");
}

#[test]
fn policy_can_require_a_trusted_signer() {
    let Some((project, signer)) = create_signed_project() else {
        return;
    };
    project.write("../policy.toml", "trusted_signers = ['key.pub']\nallow_env = ['CI']");
    let policy = "--policy=../policy.toml";
    project.check(&["../signed.gate", policy]).expect_code(0);
    project.check(&["../plain.gate", policy]).expect_code(2).expect_text("it is not signed");
    project.check(&["../signed.gate", "--trust=../other.pub"]).expect_code(2).expect_text(&signer);

    project.write_criteria("include = [{ ref = '../plain.gate' }]").check(&[policy]).expect_code(2);
    project
        .write_criteria("include = [{ ref = '../signed.gate' }]")
        .check(&[policy])
        .expect_code(0);

    let job =
        json!({"id": 1, "workspace": project.root, "criteria": project.path("../plain.gate")});
    let batch = project.donegate(&["batch", policy]).run_with_input(format!("{job}\n"));
    assert_eq!(batch.expect_text("it is not signed").json()["verdict"], "error");

    for (text, cause) in [
        ("trusted_signers = []", "at least one"),
        ("trusted_signer = ['key.pub']", "`trusted_signers`?"),
    ] {
        project
            .write("../policy.toml", text)
            .check(&["../plain.gate", policy])
            .expect_code(2)
            .expect_text(cause);
    }
}

#[test]
fn trust_list_restrictions_are_enforced() {
    let Some((project, _)) = create_signed_project() else { return };
    let (key, other) = (project.read("../key.pub"), project.read("../other.pub"));
    for (list, code) in [
        (format!("\u{feff}# the team\r\n\r\nssh-rsa AAAAB3 old\r\n{}\r\n", key.trim()), 0),
        (format!("a@example.invalid namespaces=\"git,donegate-*\" {key}"), 0),
        (format!("a@example.invalid namespaces=\"git\" {key}{other}"), 1),
        (format!("# {key}{other}"), 1),
        (format!("a@example.invalid valid-before=\"20200101\" {key}"), 2),
        (format!("a@example.invalid cert-authority {key}"), 2),
        (key[..40].to_owned(), 2),
        (project.read("../key"), 2),
        (String::new(), 2),
    ] {
        project.write("keys", list);
        project
            .run(&["bundle", "verify", "../signed.gate", "--trust", "keys"])
            .expect_code(code)
            .expect_no_text("PRIVATE");
    }
}

#[test]
fn sign_accepts_encrypted_key_or_ssh_agent() {
    let Some((project, signer)) = create_signed_project() else {
        return;
    };
    let sign = |setting: &str, key: &str| {
        project.sh(&format!(
            "{setting} setsid -w $DONEGATE bundle sign ../plain.gate --key {key} -o out.gate &&
             cmp out.gate ../signed.gate"
        ))
    };
    project.sh("cp ../key ../locked && ssh-keygen -q -p -a 1 -N right -f ../locked").expect_code(0);
    sign("", "../locked").expect_code(2).expect_text("DONEGATE_KEY_PASSPHRASE");
    sign("DONEGATE_KEY_PASSPHRASE=wrong", "../locked")
        .expect_code(2)
        .expect_text("wrong passphrase");
    sign("DONEGATE_KEY_PASSPHRASE=right", "../locked").expect_code(0).expect_text(&signer);

    let agent = "eval $(ssh-agent -a $HOME/agent) && trap 'kill $SSH_AGENT_PID; rm -f $HOME/agent' EXIT && ssh-add -q ../key &&";
    sign(agent, "../key.pub").expect_code(0).expect_text(&signer);
    sign(agent, "../other.pub").expect_code(2).expect_text("ssh-add");
    sign("", "../key.pub").expect_code(2).expect_text("no ssh-agent");

    project.sh("ssh-keygen -q -t ecdsa -N '' -f ../curve").expect_code(0);
    sign("", "../curve").expect_code(2).expect_text("ssh-keygen -t ed25519");
}
