//! A later check sees a cached check's writes, and depends on them.

use super::{TIERS, format_check, run_check, write_checks};
use crate::support::{Project, has_tools};

const PYTHON: &str = "/usr/bin/python3";

#[test]
fn later_check_gets_the_replayed_writes_of_a_cached_check() {
    let generate = "mkdir -p new/deep && echo tool > new/deep/run && chmod 750 new/deep/run \
        && mv new out && ln -s out/deep link && rm -r stale && touch -d 2001-01-01 out/old \
        && echo temporary > ${TMPDIR:-/tmp}/note && mkdir ~/kit && echo home > ~/kit/note";
    let consume = "cat trigger link/run ${TMPDIR:-/tmp}/note ~/kit/note && stat -c %a link/run \
        && date -r out/old +%Y && ls";
    for project in Project::for_each_user() {
        for tier in TIERS {
            project.write(".gitignore", "stale\n").write("stale/file", "").write("trigger", "");
            write_checks(&project, &[generate, consume]);
            let args = ["--sandbox", tier];
            let expected = run_check(&project, &args).expect_code(0).json();
            run_check(&project, &args).expect_cached(&[true, true]);
            project.sh("touch trigger").expect_code(0);
            let actual = run_check(&project, &args).expect_cached(&[true, false]).json();
            assert_eq!(actual["checks"][1]["stdout"], expected["checks"][1]["stdout"]);
            assert_eq!(actual["verdict"], "complete");
        }
    }
}

#[test]
fn later_check_reruns_only_if_the_earlier_one_writes_other_content() {
    for tier in TIERS {
        for product in ["product", "${TMPDIR:-/tmp}/product"] {
            let project = Project::new();
            project.write("source", "good\none\n");
            let scripts = [format!("head -1 source > {product}"), format!("grep good {product}")];
            write_checks(&project, &[&scripts[0], &scripts[1]]);
            let args = ["--sandbox", tier];
            run_check(&project, &args).expect_code(0);
            project.write("source", "good\ntwo\n");
            run_check(&project, &args).expect_cached(&[false, true]);
            project.write("source", "evil\ntwo\n");
            run_check(&project, &args).expect_statuses(&["pass", "fail"]);
            run_check(&project, &args).expect_cached(&[true, false]).expect_code(1);
        }
    }
}

#[test]
fn writes_of_a_short_or_unreusable_check_are_inputs_of_later_checks() {
    for field in ["", "reuse = false"] {
        let project = Project::new();
        project.write("source", "good\n");
        let later = format_check("grep good product");
        project.write_criteria(&format!("[[check]]\nrun = 'cp source product'\n{field}\n{later}"));
        run_check(&project, &[]).expect_code(0);
        assert_eq!(run_check(&project, &[]).json()["checks"][1]["cached"], true);
        project.write("source", "evil\n");
        run_check(&project, &[]).expect_statuses(&["pass", "fail"]);
    }
}

#[test]
fn check_with_unreplayable_writes_reruns_only_if_a_later_check_reads_them() {
    let project = Project::new();
    project.write("list", "README.md").write("README.md", "one");
    let build = format_check("truncate -s 65M product");
    project.write_criteria(&format!("{build}[[check]]\nrun = 'test -s \"$(cat list)\"'"));
    run_check(&project, &[]).expect_code(0);
    project.write("README.md", "two");
    run_check(&project, &[]).expect_code(0).expect_cached(&[true, false]);

    // The earlier read set does not predict this, so the evaluation is repeated.
    project.write("list", "product");
    run_check(&project, &[]).expect_code(0).expect_cached(&[false, false]).expect_text("once more");
    run_check(&project, &[]).expect_code(0).expect_cached(&[true, true]);
    project.write("list", "./product");
    let run = run_check(&project, &[]).expect_code(0).expect_cached(&[false, false]);
    run.expect_no_text("once more");
}

#[test]
fn check_that_reads_a_cache_directory_follows_its_content() {
    for dependency in ["", "depends_on = ['check-1']\n"] {
        let project = Project::new();
        project.write(".gitignore", "out\n").write("source", "good\n");
        let build = format_check("mkdir -p out && cp source out/product");
        let test = format_check("grep good out/product") + dependency;
        project.write_criteria(&format!("cache = ['out']\n{build}{test}{test}"));
        run_check(&project, &[]).expect_code(0);
        let report = run_check(&project, &[]).expect_code(0).json();
        assert_eq!(report["checks"][0]["cached"], true);
        project.write("source", "evil\n");
        run_check(&project, &[]).expect_statuses(&["pass", "fail", "fail"]);
        run_check(&project, &[]).expect_statuses(&["pass", "fail", "fail"]);
    }
}

#[test]
fn parallel_checks_get_the_writes_of_their_cached_dependencies_only() {
    let project = Project::new();
    project.write("trigger", "");
    let criteria = [
        ("echo one > one", "[]"),
        ("echo two > two", "[]"),
        ("cat trigger one && test ! -e two", "['check-1']"),
        ("cat trigger one two", "['check-1', 'check-2']"),
    ]
    .map(|(script, ids)| format!("{}depends_on = {ids}\n", format_check(script)));
    project.write_criteria(&criteria.concat());
    run_check(&project, &[]).expect_code(0);
    run_check(&project, &[]).expect_code(0).expect_cached(&[true; 4]);
    project.write("trigger", "changed");
    run_check(&project, &[]).expect_code(0).expect_cached(&[true, true, false, false]);
}

#[test]
fn cached_check_that_rewrites_a_newly_tracked_file_fails() {
    let project = Project::new();
    project.write(".gitignore", "generated\n").write("generated", "old\n").write("trigger", "");
    write_checks(&project, &["echo new > generated", "cat trigger generated"]);
    project.commit();
    run_check(&project, &[]).expect_code(0);
    project.write("trigger", "changed");
    run_check(&project, &[]).expect_code(0).expect_cached(&[true, false]);
    project.sh("git add -f generated").expect_code(0);
    run_check(&project, &[]).expect_statuses(&["fail", "pass"]);
}

#[test]
fn replayed_change_that_may_change_allows_is_not_blamed_on_a_later_check() {
    let project = Project::new();
    project.write("lock", "old\n").write("trigger", "");
    let update = format_check("echo new > lock") + "may_change = ['lock']\n";
    project.write_criteria(&(update + &format_check("cat trigger && grep new lock"))).commit();
    run_check(&project, &[]).expect_code(0);
    project.write("trigger", "changed");
    run_check(&project, &[]).expect_code(0).expect_cached(&[true, false]);
}

#[test]
fn replay_preserves_hard_links_special_mode_bits_and_owners() {
    let generate = "echo text > one && ln one two && touch tool \
        && if test $UID = 0; then chown 5:6 tool; fi && chmod 4755 tool";
    let inspect = "cat trigger two && test one -ef two && stat -c '%h %a %u %g' one tool";
    for (project, tier) in [(Project::new(), TIERS[0]), (Project::unprivileged(), TIERS[1])] {
        project.write("trigger", "");
        write_checks(&project, &[generate, inspect]);
        let args = ["--sandbox", tier];
        let expected = run_check(&project, &args).expect_code(0).json();
        project.sh("touch trigger").expect_code(0);
        let actual = run_check(&project, &args).expect_code(0).expect_cached(&[true, false]).json();
        assert_eq!(actual["checks"][1]["stdout"], expected["checks"][1]["stdout"]);
    }
}

#[test]
fn later_check_reruns_if_a_write_changes_more_than_its_path_and_content() {
    let set_xattr = format!("{PYTHON} -c 'import os; os.setxattr(\"one\", \"user.a\", b\"\")'");
    let has_no_xattr =
        format!("{PYTHON} -c 'import os; assert \"user.a\" not in os.listxattr(\"one\")'");
    let mut cases = vec![
        ("echo good > one && cp one two", "ln -f one two", "! test one -ef two"),
        ("touch one", "chmod u+s one", "! test -u one"),
        ("echo good > one && ln one two", "cp trigger one", "grep good two"),
    ];
    if has_tools(&[PYTHON]) {
        cases.push(("touch one", set_xattr.as_str(), has_no_xattr.as_str()));
    }
    if rustix::process::geteuid().is_root() {
        cases.push(("mkdir one", "chown 5 one", "test -O one"));
    }
    for (create, change, verify) in cases {
        let project = Project::new();
        project.write("trigger", "");
        write_checks(
            &project,
            &[create, &format!("if test -s trigger; then {change}; fi"), verify],
        );
        run_check(&project, &[]).expect_code(0);
        run_check(&project, &[]).expect_cached(&[true; 3]);
        project.write("trigger", "changed");
        run_check(&project, &[]).expect_statuses(&["pass", "pass", "fail"]);
    }
}

#[test]
fn check_that_removes_an_earlier_product_from_a_cache_directory_needs_it_again() {
    let project = Project::new();
    project.write(".gitignore", "out\n").write("source", "good\n");
    let build = format_check("mkdir -p out && if test -s source; then cp source out/product; fi");
    let test = format_check("grep good out/product && rm out/product");
    project.write_criteria(&format!("cache = ['out']\n{build}{test}"));
    run_check(&project, &[]).expect_code(0);
    project.write("source", "");
    run_check(&project, &[]).expect_statuses(&["pass", "fail"]);
}
