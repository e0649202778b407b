//! `**Provides:**` and `**Consumes:**`.

use super::{FlowFixture, LoopRun, WRITE_NOTES, WRITE_RESULT, assert_contains_all};

const PLAN: &str = "## Tasks
### Task 1: Design
**Provides:** contract
### Task 2: Build
**Prior:** Task 1
**Consumes:** 1:contract
";
const EXPORT: &str = "runtime/exports/shop.1/contract.md";

#[test]
fn producer_is_retried_until_its_export_is_not_blank_and_the_consumer_receives_it() {
    let write_export = format!(
        "case $DONEGATE_ATTEMPT in 2) echo > {EXPORT};; 3) echo GET /cart > {EXPORT};; esac"
    );
    let worker = format!("{WRITE_NOTES}; {WRITE_RESULT}; {write_export}");
    let fixture = FlowFixture::with_implement_state("attempts: 3", &worker);
    fixture.write("shop.rhei.md", PLAN);
    fixture.run_flow().expect_tickets(&["done complete"; 2]);
    assert_contains_all(&fixture.read_prompt("1-implement-1-1"), &["Exports to publish", EXPORT]);
    assert_contains_all(&fixture.read_prompt("1-implement-1-2"), &["export contract: missing ("]);
    assert_contains_all(&fixture.read_prompt("1-implement-1-3"), &["only whitespace"]);
    assert_contains_all(&fixture.read_prompt("2-implement-1-1"), &["`1:contract`", "GET /cart"]);
}

#[test]
fn consumer_is_not_spawned_while_its_export_is_unavailable() {
    let fixture = FlowFixture::with_implement_state("", &format!("{WRITE_NOTES}; {WRITE_RESULT}"));
    fixture.write("shop.rhei.md", PLAN.replace("**Provides", "**State:** done\n**Provides"));
    let expect_waiting = |reason| {
        let run = fixture.run_flow().expect_code(1).expect_text(reason);
        run.expect_tickets(&["done closed", "implement waiting"]);
        assert!(fixture.list_spawns().is_empty());
    };
    expect_waiting("for export 1:contract: missing");
    fixture.write(EXPORT, " \n");
    expect_waiting("only whitespace");
    fixture.write(fixture.home.join("private"), "canary");
    fixture.sh(&format!("ln -sf ~/private {EXPORT}")).expect_code(0);
    expect_waiting("link");

    fixture.sh(&format!("rm {EXPORT} && echo GET /cart > {EXPORT}")).expect_code(0);
    fixture.run_flow().expect_code(0);
}
