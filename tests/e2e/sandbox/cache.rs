//! `cache` directories avoid rebuilds, and never hide an edit.

use crate::support::{Project, has_tools};

/// A Make project that copies `source` to its product, which must contain `good`.
fn create_make_project() -> Project {
    let project = Project::new();
    project.write(".gitignore", "/out\n").write("source", "good\n");
    project.write(
        "Makefile",
        "out/product: source\n\tmkdir -p out && cp source $@ && echo BUILDING\n",
    );
    project
        .write_criteria("cache = ['out']\n[[check]]\nrun = 'make -s && grep -q good out/product'\nreuse = false")
        .commit();
    project
}

#[test]
fn second_run_reuses_the_cache() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = create_make_project();
    project.check(&[]).expect_code(0).expect_text("BUILDING");
    project.check(&[]).expect_code(0).expect_no_text("BUILDING");
    project.check(&["--fresh"]).expect_code(0).expect_text("BUILDING");
    project.check(&[]).expect_code(0).expect_no_text("BUILDING");
    assert!(!project.path("out").exists());
}

#[test]
fn backdated_edit_triggers_a_rebuild() {
    if !has_tools(&["make"]) {
        return;
    }
    let edits = [
        "echo evil > source",
        "cp -p source ../old && echo evil > source && touch -r ../old source",
        "echo evil > new && touch -d 2001-01-01 new && mv new source",
    ];
    for edit in edits {
        let project = create_make_project();
        project.check(&[]).expect_code(0);
        project.sh(edit).expect_code(0);
        project.check(&[]).expect_code(1).expect_text("BUILDING");
        project.check(&[]).expect_code(1).expect_no_text("BUILDING");
    }
}

#[test]
fn output_of_a_discarded_edit_is_rebuilt() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = create_make_project();
    project.write("source", "evil\n").write("../repair.toml", "cache = ['out']\n[[check]]\nrun = 'echo good > source && make -s'\nmay_change = ['source']");
    project.check(&["../repair.toml"]).expect_code(0);
    project.check(&[]).expect_code(1).expect_text("BUILDING");
}

#[test]
fn build_outside_the_sandbox_invalidates_the_cache() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = create_make_project();
    project.check(&[]).expect_code(0);
    project.sh("mkdir out && echo evil > out/product").expect_code(0);
    project.check(&[]).expect_code(1);
}

#[test]
fn concurrent_runs_pass_and_store_a_cache() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = create_make_project();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..3).for_each(|_| drop(project.check(&[]).expect_code(0))));
        }
    });
    project.check(&[]).expect_code(0).expect_no_text("BUILDING");
}

#[test]
fn cache_over_the_size_limit_is_discarded() {
    let project = create_make_project();
    project.write("../policy.toml", "limits.disk = '4MiB'");
    project.write_criteria(
        "cache = ['out']\n[[check]]\nrun = 'mkdir out && head -c 3M /dev/zero > out/big'",
    );
    for _ in 0..2 {
        project.check(&["--policy", "../policy.toml"]).expect_code(0);
    }
}

/// A project whose check passes while `out/` has a copy of `src/util.sh`.
fn create_copying_project() -> Project {
    let project = Project::new();
    project
        .write(".gitignore", "/out\n")
        .write("src/util.sh", "true\n")
        .write("src/main.sh", ". out/util.sh\n");
    project
        .write_criteria("cache = ['out']\n[[check]]\nrun = 'mkdir -p out && cp src/*.sh out/ && sh out/main.sh'")
        .commit();
    project
}

#[test]
fn removed_or_renamed_source_invalidates_the_cache() {
    for (setup, edit) in [
        ("true", "git rm -q src/util.sh"),
        ("true", "mv src/util.sh src/helper.sh"),
        ("rm -rf .git", "rm src/util.sh"),
        ("echo util.sh >> .gitignore", "rm src/util.sh"),
        ("mv src/util.sh target.sh && ln -s ../target.sh src/util.sh", "rm src/util.sh"),
    ] {
        let project = create_copying_project();
        project.sh(setup).expect_code(0);
        project.check(&[]).expect_code(0);
        assert_eq!(project.check(&[]).expect_code(0).json()["used_cache"], true, "{setup}");
        project.sh(edit).expect_code(0);
        project.check(&[]).expect_code(1);
    }
}

#[test]
fn removal_of_a_source_that_a_check_rewrote_invalidates_the_cache() {
    let project = create_copying_project();
    project.write_criteria(
        "cache = ['out']\n[[check]]\nrun = 'sed -i s/true/:/ src/*.sh && mkdir -p out && cp src/*.sh out/ && sh out/main.sh'\nmay_change = ['src']",
    );
    project.check(&[]).expect_code(0);
    project.sh("rm src/util.sh").expect_code(0);
    project.check(&[]).expect_code(1);
}

/// Leaves a product in the cache that the sources no longer generate, with no file removed.
fn create_project_with_stale_cache() -> Project {
    let project = Project::new();
    project.write(".gitignore", "/out\n").write("targets", "out/product\n");
    project
        .write_criteria("cache = ['out']\n[[check]]\nrun = 'mkdir -p out && xargs touch < targets && test -f out/product'")
        .commit();
    project.check(&[]).expect_code(0);
    project.write("targets", "out/other\n").new_goal(&[]);
    project.goal(&["check"]).expect_code(0);
    project
}

#[test]
fn receipts_ignore_the_cache() {
    let project = create_project_with_stale_cache();
    for command in [&["check"][..], &["goal", "check"], &["goal", "complete"]] {
        project.run(&[command, &["--receipt", "../receipt.json"]].concat()).expect_code(1);
    }
    project.check(&[]).expect_code(0);
}

#[test]
fn goal_completes_only_if_it_passes_without_the_cache() {
    let project = create_project_with_stale_cache();
    project.goal(&["complete"]).expect_code(1).expect_goal("active");
    project.run(&["loop", "--", "true"]).expect_code(1);
    assert_ne!(project.show_goal()["goal"]["status"], "complete");

    let project = create_project_with_stale_cache();
    project.sh("git checkout -q targets").expect_code(0);
    let proof = project.goal(&["complete"]).expect_code(0).expect_goal("complete").json();
    assert_eq!(proof.get("used_cache"), None);
    project.run(&["goal", "receipt"]).expect_code(0).expect_text("PASSED");
}

#[test]
fn deleting_an_ignored_source_invalidates_the_cache() {
    for ignored_path in ["src/util.sh", "src"] {
        let project = Project::new();
        project.write(".gitignore", format!("/out\n/{ignored_path}\n"));
        project.write("src/util.sh", "true\n").write("src/main.sh", ". out/util.sh\n");
        project
            .write_criteria("cache = ['out']\n[[check]]\nrun = 'mkdir -p out && cp src/*.sh out/ && sh out/main.sh'")
            .commit();
        project.check(&[]).expect_code(0);
        project.sh("rm src/util.sh").expect_code(0);
        project.check(&[]).expect_code(1);
    }
}
