//! Secret values are masked in everything that donegate prints or stores.

use serde_json::json;

use crate::support::{Project, RunExt};

const DOTENV: &str = "\u{feff}export API_KEY='CANARY_ROOT' # rotate\r\nAPP_ENV=development\r\n";

fn write_secrets(project: &Project) {
    project.write(".gitignore", ".env\n.env.local\nprivate/\n");
    project.write(".env.example", "API_KEY=tracked-placeholder\n").commit();
    project.write(".env", DOTENV);
    project.write("private/api/.env.local", "DB=postgres://app:CANARY_NESTED@db/app\n");
    project.sh("git remote add origin https://me:CANARY_GIT@example.invalid/r.git").expect_code(0);
}

#[test]
fn check_masks_every_source_in_every_report() {
    for project in Project::for_each_user() {
        write_secrets(&project);
        project.sh("mkfifo .env.fifo && ln -s /dev/zero .env.link").expect_code(0);
        let command = "cat .env .env.example private/api/.env.local .git/config && env && false";
        project
            .donegate(&["check", "--allow-env", "API_TOKEN", "--run", command])
            .args(["--junit", "../r.xml", "--ctrf", "../r.json", "--markdown", "../r.md"])
            .env("API_TOKEN", "CANARY_VARIABLE")
            .run()
            .expect_code(1)
            .expect_no_text("CANARY")
            .expect_text("secret values are shown as [masked]");
        for path in ["../r.xml", "../r.json", "../r.md"] {
            let report = project.read(path);
            assert!(!report.contains("CANARY"), "{report}");
            for expected in ["API_TOKEN=[masked]", "development", "tracked-placeholder"] {
                assert!(report.contains(expected), "{expected}: {report}");
            }
        }
    }
}

#[test]
fn expectations_and_exec_see_unmasked_output() {
    let project = Project::new();
    write_secrets(&project);
    project.write_criteria("[[check]]\nrun = 'cat .env'\nexpect_line = '.*CANARY_R[O]OT.*'\n");
    let report = project.check(&[]).expect_code(0).expect_no_text("CANARY_ROOT").json();
    assert_eq!(report["checks"][0]["masked"], true);
    assert_eq!(project.run(&["exec", "cat .env"]).expect_code(0).stdout, DOTENV);
}

#[test]
fn check_masks_across_chunk_boundaries_and_truncation() {
    let project = Project::new();
    project.write(".env", "TOKEN=QQQQQQQQZZZZZZZZ\n");
    project.write_script(
        "print",
        "#!/bin/bash\n. ./.env\nprintf ${TOKEN:0:8}; sleep 0.1; echo ${TOKEN:8}\n\
         yes $TOKEN | head -n 200000\nexit 1\n",
    );
    let run = project.check(&["--run", "./print"]).expect_no_text("QQ").expect_no_text("ZZ");
    assert_eq!(run.json()["checks"][0]["truncated"], true);
}

#[test]
fn goal_masks_test_names_and_still_matches_its_baseline() {
    let project = Project::new();
    project.write_script(
        "suite",
        "#!/bin/bash\n. ./.env\n\
         echo \"<testsuite><testcase name='login[$TOKEN]'/></testsuite>\" > report.xml\n",
    );
    project.write_criteria("[[check]]\nrun = './suite'\ntests = { report = 'report.xml' }\n");
    write_secrets(&project);
    project.write(".env", "TOKEN=CANARY_NAME\n");
    project.check(&[]).expect_code(0).expect_text("login[[masked]]");
    project.run(&["goal", "new", "log in", "--baseline"]).expect_code(0);
    project.run(&["goal", "complete", "--json"]).expect_code(0).expect_no_text("CANARY");
    project.sh("grep -r CANARY \"$DONEGATE_HOME\"").expect_code(1);
}

#[test]
fn loop_masks_worker_log_and_prompt() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'cat .env && test -e done'\n");
    project.write_script(
        "worker",
        "#!/bin/bash\ntest -e ../prompt && touch done\ncat >> ../prompt\n\
         cat .env; echo \"key $MODEL_API_KEY\" >&2\n",
    );
    write_secrets(&project);
    project.run(&["goal", "new", "finish"]).expect_code(0);
    let mut command = project.donegate(&["loop", "-v", "--", "./worker"]);
    command.env("MODEL_API_KEY", "CANARY_WORKER").run().expect_code(0).expect_no_text("CANARY");
    assert!(project.read("../prompt").contains("key [masked]"));
    project.sh("grep -r CANARY ../prompt \"$DONEGATE_HOME\"").expect_code(1);
}

#[test]
fn hook_feedback_is_masked() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = '! grep rotate .env'\n");
    write_secrets(&project);
    let send_event = |name| {
        let payload = json!({"hook_event_name": name, "session_id": "s", "cwd": project.root});
        project.donegate(&["hook", "claude"]).run_with_input(payload.to_string())
    };
    send_event("SessionStart").expect_code(0);
    project.write("edit.txt", "edit");
    send_event("Stop").expect_text("API_KEY='[masked]'").expect_no_text("CANARY");
}

#[test]
fn check_masks_values_as_a_shell_or_an_encoder_prints_them() {
    let cases: [(&[u8], &str); 9] = [
        (b"X_TOKEN=${X_TOKEN:-CANARY_DEFAULT}", "echo \"<$X_TOKEN>\""),
        (b"X_TOKEN=\"${FIRST-${SECOND:=CANARY_NESTED}}\"", "echo \"<$X_TOKEN>\""),
        (b"BASE=CANARY_BASE\nDB_PASSWORD=${BASE}", "echo \"<$DB_PASSWORD>\""),
        (b"A=CANARY\nB=$A-2\nDB_PASSWORD=x${B}y", "echo \"<$DB_PASSWORD>\""),
        (b"A_TOKEN=CANARY_FIRST MODE=fast", "echo \"<$A_TOKEN>\""),
        (b"export MODE='a b' A_TOKEN=CANARY\"_SECOND\"; export B=1", "echo \"<$A_TOKEN>\""),
        (b"DB_PASSWORD=CANARY_caf\xe9", "echo \"<$DB_PASSWORD>\""),
        (b"DB_PASSWORD=CANARY_caf\xe9", "printf '<CAN%s_caf\\303\\251>' ARY"),
        ("DB_PASSWORD='CANARY\"é😀'".as_bytes(), r#"printf '<CAN%s>' 'ARY\"\u00e9\ud83d\ude00'"#),
    ];
    for project in Project::for_each_user() {
        for (dotenv, command) in cases {
            project.write(".env", dotenv).write("print.sh", format!(". ./.env\n{command}"));
            let run = project.check(&["--run", "bash print.sh"]).expect_code(0);
            run.expect_text("<[masked]>").expect_no_text("CANARY");
        }
    }
}

#[test]
fn check_masks_a_proxy_password_but_not_a_sort_key() {
    let project = Project::new();
    project.commit().write(".env", "SORT_KEY=created_at\n");
    project.sh("git config http.proxy user:CANARY_PROXY@proxy.invalid:3128").expect_code(0);
    let run = project.check(&["--run", "cat .env .git/config"]).expect_code(0);
    run.expect_text("user:[masked]@proxy.invalid").expect_text("SORT_KEY=created_at");
}
