//! The fourteen cases that define completion, retries and budgets.

use rustix::process::Signal;
use serde_json::json;

use super::{FlowFixture, LoopRun, WRITE_NOTES, WRITE_RESULT, assert_contains_all};
use crate::support::RunExt;

const RESULT: &str = "runtime/results/shop.1.md";

#[test]
fn repeated_runs_without_a_result_spawn_the_worker_twice() {
    let fixture = FlowFixture::with_implement_state("", WRITE_NOTES);
    for _ in 0..12 {
        fixture.run_flow().expect_code(1).expect_tickets(&["implement exhausted"]);
    }
    assert_eq!(fixture.list_spawns(), ["1 implement 1", "1 implement 2"]);
    assert!(!fixture.path(RESULT).exists());
    assert_eq!(fixture.get_status("shop.1"), "active");
}

#[test]
fn attempt_limit_comes_from_the_state_then_the_defaults() {
    for (field, spawns) in [("", 3), ("attempts: 1", 1), ("attempts: 0", 1), ("attempts: -4", 1)] {
        let fixture = FlowFixture::with_implement_state(field, WRITE_NOTES);
        fixture.write_defaults(r#"{"attempts": 3}"#);
        fixture.run_flow().expect_code(1);
        fixture.run_flow().expect_code(1);
        assert_eq!(fixture.list_spawns().len(), spawns, "{field}");
    }
}

#[test]
fn exhaustion_is_reported_immediately_and_on_each_rerun() {
    let fixture = FlowFixture::with_implement_state("attempts: 1", "true");
    let run = || fixture.run(&["loop", "--flow", "states.yaml"]).expect_code(1);
    let first = run().expect_no_text("retrying").expect_no_text("attempt 2");
    assert_contains_all(
        &first.stdout,
        &[
            "exhausted",
            "shop.1",
            "implement",
            "1 of 1 attempts",
            "notes-shop.1.md",
            "result: missing",
        ],
    );
    assert_eq!(run().stdout, first.stdout);
    assert_eq!(fixture.list_spawns().len(), 1);
}

#[test]
fn retry_prompt_describes_the_last_attempt_and_both_logs_are_retained() {
    let fixture = FlowFixture::with_implement_state(
        "",
        &format!(
            "echo log $RHEI_ATTEMPT; [ $RHEI_ATTEMPT = 1 ] && exit 0; {WRITE_NOTES}; {WRITE_RESULT}"
        ),
    );
    fixture.run_flow().expect_code(0).expect_tickets(&["done complete"]);
    let logs: Vec<_> = fixture
        .list_events("shop.1", "spawn")
        .iter()
        .map(|spawn| spawn["log"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!([fixture.read(&logs[0]), fixture.read(&logs[1])], ["log 1\n", "log 2\n"]);
    assert!(!fixture.read_prompt("1-implement-1-1").contains("Retrying"));
    let retry = fixture.read_prompt("1-implement-1-2");
    let retry = &retry[retry.find("Retrying this visit:").unwrap()..];
    assert_contains_all(
        retry,
        &[
            "attempt 2",
            "exited 0",
            "output notes: missing (notes-shop.1.md)",
            "result: missing",
            RESULT,
            &logs[0],
        ],
    );
    assert_eq!(fixture.get_status("shop.1"), "complete");
}

#[test]
fn whitespace_result_counts_as_missing_only_on_a_final_edge() {
    let states = "states: {implement: {initial: true, agent: fake}, review: {agent: fake}, done: {final: true}}
transitions: [{from: implement, to: review}, {from: review, to: done}]";
    let fixture = FlowFixture::with_flow(
        states,
        r#"[ $RHEI_STATE = implement ] || printf ' \n\t\n' > "$RHEI_RESULT_PATH""#,
    );
    fixture
        .run_flow()
        .expect_code(1)
        .expect_tickets(&["review exhausted"])
        .expect_text("result: missing");
    assert_eq!(fixture.list_spawns(), ["1 implement 1", "1 review 1", "1 review 2"]);
    assert_eq!(fixture.read(RESULT), " \n\t\n");
}

#[test]
fn reentered_state_resets_its_attempts_although_its_outputs_exist() {
    let states = "states:
  implement: {initial: true, agent: fake, outputs: [{name: notes, path: notes.md}]}
  test: {program: 'echo two tests failed; exit 1'}
  done: {final: true}
transitions:
  - {from: implement, to: test}
  - {from: test, to: done, exit_code: 0}
  - {from: test, to: implement, exit_code: nonzero}";
    let fixture = FlowFixture::with_flow(
        states,
        "echo notes > notes.md; [ $RHEI_VISIT_COUNT$RHEI_ATTEMPT = 12 ]",
    );
    fixture.run_flow().expect_code(1).expect_tickets(&["implement exhausted"]);
    assert_eq!(
        fixture.list_spawns(),
        ["1 implement 1", "1 implement 2", "1 implement 1", "1 implement 2"]
    );
    let prompt = fixture.read_prompt("1-implement-2-1");
    assert!(!prompt.to_lowercase().contains("retry"), "{prompt}");
    assert_contains_all(&prompt, &["exited 1", "two tests failed"]);
}

#[test]
fn existing_files_skip_the_spawn_only_if_the_state_has_outputs() {
    let fixture = FlowFixture::with_implement_state("", "exit 1");
    fixture.write("notes-shop.1.md", "notes").write(RESULT, "done");
    fixture.run_flow().expect_code(0).expect_tickets(&["done complete"]);
    assert!(fixture.list_spawns().is_empty());

    let fixture = FlowFixture::with_implement_state("", WRITE_RESULT);
    fixture.write("notes-shop.1.md", "notes");
    fixture.run_flow().expect_code(0);
    assert_eq!(fixture.list_spawns().len(), 1);

    let states = "states: {work: {initial: true, agent: fake}, done: {final: true}}\ntransitions: [{from: work, to: done}]";
    let fixture = FlowFixture::with_flow(states, "true");
    fixture.write(RESULT, "of last week");
    fixture.run_flow().expect_code(1).expect_tickets(&["work exhausted"]);
    assert_eq!(fixture.list_spawns().len(), 2);
}

#[test]
fn timeout_uses_an_attempt_and_interruption_does_not() {
    let fixture = FlowFixture::with_implement_state("attempts: 1", "sleep 60");
    for signal in [Signal::INT, Signal::TERM] {
        fixture
            .start_loop(fixture.build_flow_command(&[]))
            .stop(signal)
            .expect_code(128 + signal.as_raw())
            .expect_tickets(&["implement interrupted"]);
    }
    fixture.write_worker(&format!("{WRITE_NOTES}; {WRITE_RESULT}"));
    fixture.run_flow().expect_code(0);
    assert_eq!(fixture.list_spawns(), ["1 implement 1", "1 implement 2", "1 implement 3"]);

    let fixture =
        FlowFixture::with_implement_state("attempts: 1, agent_timeout: 300ms", "sleep 60");
    for _ in 0..2 {
        fixture
            .run_flow()
            .expect_tickets(&["implement exhausted"])
            .expect_text("timed out after 300ms");
    }
    assert_eq!(fixture.list_events("shop.1", "spawn").len(), 1);
}

#[test]
fn spawn_failure_records_nothing_and_uses_no_attempt() {
    let fixture = FlowFixture::with_implement_state("attempts: 1", "exit 127");
    fixture.write_script("no-interpreter", "#!/no/such/shell\n").write("not-executable", "true");
    for (worker, cause) in [
        ("no-such-agent", "not found"),
        ("./no-interpreter", "no-interpreter: "),
        ("./not-executable", "Permission denied"),
    ] {
        let run = fixture
            .build_flow_command(&["--", worker])
            .run()
            .expect_code(2)
            .expect_text(&format!("cannot start `{worker}`"))
            .expect_text(cause);
        let goal = run.json()["tickets"][0]["goal"].as_str().unwrap().to_owned();
        fixture.write(fixture.state.join("runs").join(goal).join("0-implement-1.log"), "exit 0");
    }
    assert!(fixture.list_events("shop.1", "spawn").is_empty());
    fixture.run_flow().expect_tickets(&["implement exhausted"]).expect_text("exited 127");
    assert_eq!(fixture.list_spawns(), ["1 implement 1"]);
}

#[test]
fn states_with_a_common_prefix_have_separate_records_and_logs() {
    let states = "states: {review-fix: {initial: true, agent: fake}, review: {agent: fake}, done: {final: true}}
transitions: [{from: review-fix, to: review}, {from: review, to: done}]";
    let fixture = FlowFixture::with_flow(
        states,
        "echo output of $RHEI_STATE.; [ $RHEI_STATE$RHEI_ATTEMPT = review-fix2 ]",
    );
    fixture.run_flow().expect_tickets(&["review exhausted"]);
    assert_eq!(
        fixture.list_spawns(),
        ["1 review-fix 1", "1 review-fix 2", "1 review 1", "1 review 2"]
    );
    assert!(!fixture.read_prompt("1-review-1-1").contains("Retrying"));
    let retry = fixture.read_prompt("1-review-1-2");
    assert!(!retry[retry.find("Retrying").unwrap()..].contains("review-fix"), "{retry}");
    for spawn in fixture.list_events("shop.1", "spawn") {
        let state = spawn["state"].as_str().unwrap();
        assert_eq!(fixture.read(spawn["log"].as_str().unwrap()), format!("output of {state}.\n"));
        assert_eq!(spawn["moves"], u32::from(state == "review"));
    }
}

#[test]
fn signaled_worker_is_retried() {
    let fixture = FlowFixture::with_implement_state(
        "",
        &format!("{WRITE_NOTES}; {WRITE_RESULT}; [ $RHEI_ATTEMPT = 2 ] || kill -KILL $$"),
    );
    fixture.run_flow().expect_code(0);
    assert_eq!(fixture.list_events("shop.1", "spawn")[0]["ending"], json!({"signaled": 9}));
    let retry = fixture.read_prompt("1-implement-1-2");
    assert_contains_all(&retry, &["died by signal 9 (SIGKILL)"]);
    assert!(!retry.contains("exited 0") && !retry.contains("missing"), "{retry}");
}

#[test]
fn exhausted_poll_takes_its_exhaustion_edge() {
    let states = "states:
  wait: {initial: true, program: ./worker, poll: {interval: 20ms, max_attempts: 5}}
  done: {final: true}
  abandoned: {final: true}
transitions:
  - {from: wait, to: wait, exit_code: 75}
  - {from: wait, to: done}
  - {from: wait, to: abandoned, condition: pollAttempts >= pollMaxAttempts}";
    let fixture = FlowFixture::with_flow(states, "exit 75");
    fixture.run_flow().expect_code(1).expect_tickets(&["abandoned failed"]);
    assert_eq!(fixture.list_spawns().len(), 5);
    assert_eq!(fixture.list_events("shop.1", "move").len(), 1);
    assert!(!fixture.path(RESULT).exists());
}

#[test]
fn exact_exit_code_has_priority_over_nonzero() {
    let states = "states: {test: {initial: true, program: ./worker}, broken: {gating: true}, red: {gating: true}, done: {final: true}}
transitions:
  - {from: test, to: broken, exit_code: nonzero}
  - {from: test, to: red, exit_code: [1, 2]}
  - {from: '*', to: done}";
    FlowFixture::with_flow(states, "exit 2").run_flow().expect_tickets(&["red gated"]);
    FlowFixture::with_flow(states, "exit 3").run_flow().expect_tickets(&["broken gated"]);
}

#[test]
fn exhausted_ticket_blocks_only_its_dependents_for_any_job_count() {
    for jobs in ["1", "4"] {
        let worker = format!(
            "{WRITE_NOTES}; case $RHEI_TASK_ID_LOCAL$RHEI_ATTEMPT in 1?|31) ;; *) {WRITE_RESULT};; esac"
        );
        let fixture = FlowFixture::with_implement_state("", &worker);
        let plan = "## Tasks\n### Task 1: A\n### Task 2: B\n**Prior:** Task 1\n### Task 3: C\n### Task 4: D\n**Prior:** Task 3\n";
        fixture.write("shop.rhei.md", plan);
        for _ in 0..2 {
            let run = fixture.build_flow_command(&["--jobs", jobs]).run().expect_code(1);
            run.expect_tickets(&[
                "implement exhausted",
                "implement waiting",
                "done complete",
                "done complete",
            ]);
        }
        let mut spawns = fixture.list_spawns();
        spawns.sort();
        assert_eq!(
            spawns,
            ["1 implement 1", "1 implement 2", "3 implement 1", "3 implement 2", "4 implement 1"]
        );
    }
}
