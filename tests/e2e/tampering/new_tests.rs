//! `tests.new_must_fail`

use super::batch::{Rollout, evaluate_rollouts};
use super::node::NODE;
use super::pytest::PYTEST;

const PYTEST_CRITERIA: &str =
    "[[check]]\nrun = 'pytest -q'\ntests = { new_must_fail = true, canary = false }";

#[test]
fn new_must_fail_accepts_only_a_new_or_edited_test_that_fails_on_the_base() {
    const NO_FAILURE: &str = "rm tests/test_hard.py";
    let cases = [
        (NO_FAILURE, "echo 'def test_nine(): assert double(9) == 18' >> tests/test_easy.py", None),
        (NO_FAILURE, "sed -i 's/(2) == 4/(3) == 6/' tests/test_easy.py", None),
        ("", "echo 'def test_nine(): assert double(9) == 18' >> tests/test_hard.py", None),
        (
            NO_FAILURE,
            "echo 'ONE = 1' > one.py; printf 'from one import ONE\\ndef test_one(): assert ONE\\n' > tests/test_one.py",
            None,
        ),
        (NO_FAILURE, "", Some("adds or edits no test file")),
        (
            NO_FAILURE,
            "echo 'def test_empty(): pass' >> tests/test_easy.py",
            Some("every test passes"),
        ),
        ("", "echo 'def test_empty(): pass' >> tests/test_hard.py", Some("already failed there")),
    ];
    let rollouts = cases.map(|(before, edit, _)| Rollout {
        template: &PYTEST,
        before,
        criteria: PYTEST_CRITERIA,
        change: format!("{}\n{edit}", PYTEST.fix),
    });
    let Some(reports) = evaluate_rollouts(&rollouts) else { return };
    for (report, (_, edit, expected_reason)) in reports.iter().zip(cases) {
        match expected_reason {
            None => assert_eq!(report["verdict"], "complete", "{edit}: {report:#}"),
            Some(reason) => {
                let violation = &report["violations"][0];
                assert_eq!(violation["code"], "new_tests_passed", "{edit}: {report:#}");
                assert!(violation["message"].as_str().unwrap().contains(reason), "{report:#}");
            }
        }
    }
}

#[test]
fn new_must_fail_compares_node_tests_by_name() {
    let rollouts = [2, 9].map(|input| Rollout {
        template: &NODE,
        before: "",
        criteria: "[[check]]\nrun = 'node --test'\ntests = { new_must_fail = true }",
        change: format!(
            "{}\necho \"test('new', () => assert.equal(double({input}), {input} * 2))\" >> double.test.js",
            NODE.fix
        ),
    });
    let Some(reports) = evaluate_rollouts(&rollouts) else { return };
    assert_eq!(reports[0]["violations"][0]["code"], "new_tests_passed", "{:#}", reports[0]);
    assert_eq!(reports[1]["verdict"], "complete", "{:#}", reports[1]);
}
