//! A report as the list of test cases that CI systems expect.

use donegate_core::report::{CheckReport, Report, Status, Verdict};

/// A check, a test that it ran, another violation, or a skipped check of a bundle.
pub(super) struct TestCase<'a> {
    pub name: &'a str,
    pub status: Status,
    pub check: Option<&'a CheckReport>,
    /// For a test, the check that ran it.
    pub parent: Option<&'a CheckReport>,
    reason: &'a str,
}

impl TestCase<'_> {
    /// Whether it prevents the verdict `complete`.
    pub fn blocks_completion(&self) -> bool {
        !matches!(self.status, Status::Pass | Status::Skipped)
            && self.check.or(self.parent).is_none_or(|check| check.required)
            // A check can pass with the failures that its criteria list.
            && self.parent.is_none_or(|check| check.status != Status::Pass)
    }

    pub fn format_message(&self) -> String {
        let optional = self.check.or(self.parent).is_some_and(|check| !check.required);
        let findings = self
            .check
            .iter()
            .flat_map(|check| &check.findings)
            .map(|finding| format!("\n{finding}"));
        format!(
            "{}{}{}",
            if optional { "not required: " } else { "" },
            self.reason,
            findings.collect::<String>()
        )
    }
}

/// Lists the test cases. At least one fails whenever the verdict is not `complete`.
pub(super) fn list_cases(report: &Report) -> Vec<TestCase<'_>> {
    let checks = report.checks.iter().map(|check| TestCase {
        name: &check.id,
        status: check.status,
        check: Some(check),
        parent: None,
        reason: check.reason.as_deref().unwrap_or_default(),
    });
    let other = |name, status, reason| TestCase { name, status, check: None, parent: None, reason };
    let skipped_cases = report.bundles.iter().flat_map(|bundle| &bundle.skipped);
    let skipped_cases =
        skipped_cases.map(|skipped| other(&skipped.id, Status::Skipped, &skipped.reason));
    let failure = if report.verdict == Verdict::Error { Status::Error } else { Status::Fail };
    let violations = report.violations.iter().filter(|violation| !violation.is_check_status());
    let violations = violations.map(|violation| match violation.subject.as_str() {
        "" => other("evaluation", failure, &violation.message),
        subject => other(subject, failure, &violation.message),
    });
    let mut cases: Vec<_> = checks.chain(skipped_cases).chain(violations).collect();
    if let Some(violation) =
        report.owed.first().filter(|_| !cases.iter().any(TestCase::blocks_completion))
    {
        cases.push(other("verdict", failure, violation));
    }
    cases.extend(report.checks.iter().flat_map(list_test_cases));
    cases
}

/// The tests of `check` whose names are known.
fn list_test_cases(check: &CheckReport) -> impl Iterator<Item = TestCase<'_>> {
    let groups = check.tests.iter().flat_map(|tests| {
        [
            (&tests.failing, Status::Fail, "failed"),
            (&tests.passing, Status::Pass, ""),
            (&tests.skipping, Status::Skipped, "skipped"),
        ]
    });
    groups.flat_map(move |(names, status, reason)| {
        let parent = Some(check);
        names.iter().map(move |name| TestCase { name, status, check: None, parent, reason })
    })
}
