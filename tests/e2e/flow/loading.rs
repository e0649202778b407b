//! Validation of states files and plans.

use super::{FlowFixture, LoopRun, WRITE_NOTES, WRITE_RESULT};
use crate::support::RunExt;

const STATES: &str = "name: ship
states:
  work:
    initial: true
    agent: fake
  done:
    final: true
transitions:
  - from: work
    to: done
";

fn assert_rejected(fixture: &FlowFixture, message: &str) {
    fixture.run_flow().expect_code(2).expect_text(message);
    assert!(fixture.list_spawns().is_empty());
    fixture.run(&["goal", "list"]).expect_text("no goals");
}

#[test]
fn invalid_states_file_is_rejected_with_its_location() {
    let in_state = |field: &str| ("agent: fake", format!("agent: fake\n    {field}"));
    let in_edge = |field: &str| ("to: done", format!("to: done\n    {field}"));
    for ((old, new), message) in [
        (
            in_state("all_targets: [a]"),
            "states.yaml:6:18: states.work.all_targets: `all_targets` is not supported",
        ),
        (in_state("execute_on: child-terminal"), "`execute_on` is not supported"),
        (in_edge("on_leave: cli:x"), "`on_leave` is not supported"),
        (in_state("atempts: 3"), "did you mean `attempts`"),
        (in_state("program: make"), "cannot be set together with `program`"),
        (in_state("visits: 0"), "states.work.visits"),
        (in_state("agent_timeout: soon"), "not a time limit"),
        (in_state("agent_mode: bold"), "no `fake` mode `bold`"),
        (
            in_state("poll: {interval: 1s, max_attempts: 2}"),
            "a poll needs a transition from `work` to `work`",
        ),
        (in_state("outputs: [{name: a, path: ../a}]"), "not inside the plan's directory"),
        (
            in_state("outputs: [{name: a, path: '{taskid}'}]"),
            "`{taskid}` is not supported in a path",
        ),
        (
            in_state("outputs: [{name: a, path: a, optional: true}]"),
            "only an input may be optional",
        ),
        (in_state("checks: [{run: 'if then'}]"), "state `work`"),
        (in_edge("exit_code: 256"), "from 0 to 255"),
        (in_edge("condition: visitCount<2"), "is not a condition"),
        (in_edge("condition: visitcount < 2"), "`visitcount` is not a whole number"),
        (in_edge("condition: visitCount < visits"), "needs `work` to set `visits`"),
        (("to: done", "to: dome".into()), "there is no state `dome`; did you mean `done`?"),
        (("to: done", "to: work".into()), "no transitions lead from here"),
        (("to: done", "to: done\n  - {from: done, to: work}".into()), "`done` is final"),
        (
            ("  done:", "  lost: {final: true}\n  done:".into()),
            "states.lost: this state is unreachable",
        ),
        (("    initial: true\n", String::new()), "set `initial: true`"),
        (("agent: fake", "agent: other".into()), "there is no agent `other`"),
        (("    agent: fake\n", String::new()), "this state has no worker"),
    ] {
        assert_rejected(&FlowFixture::with_flow(&STATES.replace(old, &new), ""), message);
    }
}

#[test]
fn invalid_plan_is_rejected_with_its_line_number() {
    for (tasks, message) in [
        (
            "### Task 1: A\n**Prior:** Task 2\n### Task 2: B\n**Prior:** Task 1",
            "shop.rhei.md:2: a cycle of priors can never start: 1 waits for 2 waits for 1",
        ),
        ("### Task 1: A\n#### Task 1.1: B\n**Prior:** Task 1", "a cycle of priors"),
        ("### Task 1: A\n**Prior:** Task 9", "shop.rhei.md:3: there is no ticket `Task 9`"),
        ("### Task 1: A\n**Priors:** Task 2", "`**Priors:**` is not"),
        ("### Task 1: A\nProse.\n**Prior:** Task 2", "belongs once, right under a heading"),
        ("### Task 1: A\n**Target:** a:b", "`**Target:**` is not supported"),
        ("### Task 1: A\n**Excludes:** a", "`**Excludes:**` is not supported"),
        ("### Task 1: A\n**Prior:** Task other.1", "a ticket of another plan is not supported"),
        ("### Task 1: A\n**Provides:** ../a", "shop.rhei.md:3: `../a` is not an export name"),
        ("### Task 1: A\n**Consumes:** a", "`a` is not of the form TICKET:NAME"),
        (
            "### Task 1: A\n**Provides:** a\n### Task 2: B\n**Consumes:** 1:a",
            "shop.rhei.md:5: `1:a` must name a ticket of this ticket's `**Prior:**`",
        ),
        (
            "### Task 1: A\n**Provides:** a\n### Task 2: B\n**Prior:** 1\n**Consumes:** 1:b",
            "`1:b` is not in that ticket's `**Provides:**`",
        ),
        ("### Task 1: A\n**State:** wrok", "did you mean `work`"),
        ("### Task 1: A\n### Task 1: B", "used twice"),
        ("### Task 1: A\n### Task 2 - B", "expected a ticket"),
        ("### Task ../1: A", "expected a ticket"),
        ("### Task 1: A\n## Notes\n### Task 2: B", "belongs under `## Tasks`"),
        ("### Task 1: A\n```\n### Task 2: B", "never closed"),
        ("", "a plan has from 1"),
    ] {
        let fixture = FlowFixture::with_flow(STATES, "");
        fixture.write("shop.rhei.md", format!("## Tasks\n{tasks}\n"));
        assert_rejected(&fixture, message);
    }
    let fixture = FlowFixture::with_flow(STATES, "");
    fixture.write("shop.rhei.md", "# Rhei: Shop\n**States:** other\n## Tasks\n### Task 1: A\n");
    assert_rejected(&fixture, "the states `other`");
    fixture.write("second.rhei.md", "");
    assert_rejected(&fixture, "choose a plan with --plan");
}

#[test]
fn plan_parser_accepts_bom_crlf_and_any_letter_case() {
    let fixture = FlowFixture::with_implement_state("", &format!("{WRITE_NOTES}; {WRITE_RESULT}"));
    let plan = "\u{feff}# rhei: Shop\n\n## TASKS\n\n### task 1: A\n\n**state**: Implement\n\n**PRIOR:** task 2\n\nSee:\n```md\n### Task 7: Not one\n```\n<!--\n### Task 8: Nor this\n-->\n### Task 2: B\n";
    fixture.write("shop.rhei.md", plan.replace('\n', " \r\n"));
    fixture.run_flow().expect_code(0).expect_tickets(&["done complete"; 2]);
    assert_eq!(fixture.list_spawns(), ["2 implement 1", "1 implement 1"]);
    assert!(fixture.read_prompt("1-implement-1-1").contains("### Task 7: Not one"));
}

#[test]
fn state_that_only_a_later_ticket_reaches_is_accepted_only_with_a_plan() {
    let states = STATES.replace("  done:", "  extra: {agent: fake}\n  done:")
        + "  - {from: extra, to: done}\n";
    let append_ticket = r"printf '### Task 2: B\n**State:** extra\n' >> shop.rhei.md";
    let worker = format!("[ $RHEI_STATE = extra ] || {append_ticket}; {WRITE_RESULT}");
    let fixture = FlowFixture::with_flow(&states, &worker);
    fixture.run_flow().expect_code(1).expect_tickets(&["done complete", "extra waiting"]);
    fixture.run_flow().expect_code(0);
    assert_eq!(fixture.list_spawns(), ["1 work 1", "2 extra 1"]);

    let fixture = FlowFixture::with_flow(&states, "");
    std::fs::remove_file(fixture.path("shop.rhei.md")).unwrap();
    assert_rejected(&fixture, "states.extra: this state is unreachable");
}

#[test]
fn initial_state_is_optional_if_every_ticket_declares_its_state() {
    let states = STATES
        .replace("initial: true", "poll: {interval: 1s, max_attempts: 1, waiting_on: author}")
        .replace(
            "to: done",
            "to: done\n    exit_code: 0\n  - {from: work, to: work, exit_code: 75}",
        );
    let fixture = FlowFixture::with_flow(&states, WRITE_RESULT);
    fixture.write("shop.rhei.md", "## Tasks\n### Task 1: A\n**State:** work\n");
    fixture.run_flow().expect_code(0).expect_tickets(&["done complete"]);
}

#[test]
fn deprecated_settings_file_is_read_only_without_the_current_one() {
    let fixture = FlowFixture::with_flow(STATES, r#"echo "$@" > ~/arguments"#);
    let agent = r#"{"command": ["./worker", "old"], "writable_roots": {"path_flag": "--add-dir"}}"#;
    let settings = format!(r#"{{"defaults": {{"attempts": 1}}, "agents": {{"fake": {agent}}}}}"#);
    fixture.write(".agents/rhei/settings.json", settings);
    fixture.run_flow().expect_code(1);
    assert_eq!(fixture.list_spawns().len(), 2);
    assert_eq!(fixture.read(fixture.home.join("arguments")), "\n");

    std::fs::remove_dir_all(fixture.path(".agent-grounds")).unwrap();
    fixture.build_flow_command(&["--restart"]).run().expect_code(1);
    assert_eq!(fixture.list_spawns().len(), 3);
    let expected = format!("old --add-dir {}\n", fixture.root.display());
    assert_eq!(fixture.read(fixture.home.join("arguments")), expected);
}
