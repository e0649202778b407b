//! git's repository layouts work in the sandbox, and expose no unrelated repository.

use std::os::unix::fs::MetadataExt;

use super::{Machine, SandboxFixture};
use crate::support::{Project, ignore_test};

const JAILS: [Machine; 2] = [Machine::Native, Machine::Docker];
/// Each creates `../checkout` from the workspace's repository.
const POINTER_LAYOUTS: [&str; 5] = [
    "git clone -q --separate-git-dir ../store . ../checkout",
    "mkdir ../store && git clone -q --separate-git-dir ../store/.git . ../checkout",
    "git clone -q . ../checkout && git -C ../checkout init -q --separate-git-dir ../store",
    "git worktree add -q ../linked && mv ../linked ../checkout",
    "git clone -q . ../checkout && mv ../checkout/.git ../store && ln -s ../store ../checkout/.git",
];
const PRIVATE_REPOSITORY: &str = "git init -q -b main ../private && cd ../private && mkdir spec \
    && echo CANARY_DATA > spec/CANARY_NAME && echo shared > README.md && git add -A && git commit -qm one";

#[test]
fn repository_without_a_back_pointer_is_used_by_every_guard() {
    for layout in POINTER_LAYOUTS {
        for project in Project::for_each_user() {
            project.write("README.md", "original\n").write("spec/case", "1\n");
            project.write_criteria("protect = ['spec']\n[[check]]\nrun = 'true'\n").commit();
            project.sh(layout).expect_code(0);
            let remote = "git -C ../checkout remote add up https://me:CANARY_GIT@example.invalid/r";
            project.sh(remote).expect_code(0);
            let check =
                |arguments: &[&str]| project.check(&[&["-C", "../checkout"], arguments].concat());

            check(&[]).expect_code(0);
            check(&["--run", "echo repaired > README.md"]).expect_code(1).expect_text("README.md");
            check(&["--junit", "README.md"]).expect_code(3);
            assert_eq!(project.read("../checkout/README.md"), "original\n");
            check(&["--run", "git remote -v && false"]).expect_text("me:[masked]@");
            project.write("../checkout/spec/case", "2\n");
            check(&[]).expect_code(1).expect_text("spec/case");
        }
    }
}

#[test]
fn git_reads_history_through_pointers_and_alternates() {
    let alternate_layouts = [
        "git clone -q --shared . ../checkout",
        "git gc -q && git clone -q --shared . ../middle && git -C ../middle commit -q --allow-empty -m two \
         && git clone -q --shared ../middle ../checkout",
        // The intermediate clone has no objects.
        "git clone -q --shared . ../middle && git clone -q --shared ../middle ../checkout",
        // The reference has only an ancestor of the clone's branches.
        "git clone -q --mirror . ../mirror && git commit -q --allow-empty -m two \
         && git clone -q --reference ../mirror \"file://$PWD\" ../checkout",
        "git clone -q --shared . ../checkout \
         && echo ../../../workspace/.git/objects > ../checkout/.git/objects/info/alternates",
    ];
    for layout in POINTER_LAYOUTS.into_iter().chain(alternate_layouts) {
        for fixture in SandboxFixture::for_machines(&JAILS) {
            fixture.write("file", "committed\n").commit();
            fixture.sh(layout).expect_code(0);
            let script = "git status --short && git log --oneline && git show HEAD:file";
            let run = fixture.exec(&["-C", "../checkout"], script);
            assert!(
                run.stdout.ends_with("committed\n") && run.stderr.is_empty(),
                "{layout}: {run}"
            );
        }
    }
}

#[test]
fn forged_pointer_or_alternate_exposes_no_unrelated_repository() {
    let separate = "git -C ../private init -q --separate-git-dir ../store && rm -rf .git";
    let pointer = "echo 'gitdir: ../store' > .git";
    for forgery in [
        "echo \"$PWD/../private/.git/objects\" > .git/objects/info/alternates".to_owned(),
        format!("{separate} && {pointer}"),
        format!("{separate} && {pointer} && cp -p ../private/README.md ."),
        format!("{separate} && {pointer} && ln -f ../private/README.md . && ln -s ../private/spec ."),
        "git -C ../private worktree add -q ../stale && rm -rf ../stale .git && echo shared > README.md \
         && echo 'gitdir: ../private/.git/worktrees/stale' > .git"
            .to_owned(),
    ] {
        for fixture in SandboxFixture::for_machines(&JAILS) {
            fixture.write("README.md", "shared\n").commit();
            fixture.sh(PRIVATE_REPOSITORY).expect_code(0);
            fixture.sh(&forgery).expect_code(0);
            let script = "git cat-file --batch-all-objects --batch";
            assert!(fixture.sh(&format!("{script} | grep -qa CANARY_DATA")).code == 0, "{forgery}");
            fixture.exec(&[], script).expect_no_text("CANARY");
        }
    }
}

#[test]
fn intermediate_alternate_exposes_no_unrelated_object() {
    for fixture in SandboxFixture::for_machines(&JAILS) {
        fixture.write("file", "committed\n").commit();
        let layout = "git clone -q --shared . ../middle && git clone -q --shared ../middle ../checkout \
            && echo CANARY_DATA | git -C ../middle hash-object -w --stdin";
        fixture.sh(layout).expect_code(0);
        let script = "git show HEAD:file; git cat-file --batch-all-objects --batch";
        let run = fixture.exec(&["-C", "../checkout"], script);
        run.expect_text("committed").expect_no_text("CANARY");
    }
}

#[test]
fn dangling_pointer_is_a_violation_only_at_the_workspace_root() {
    let project = Project::new();
    project.write_criteria("protect = ['spec']\n[[check]]\nrun = 'true'\n").write("spec/case", "");
    project.write("vendor/.git", "gitdir: ../missing\n").commit();
    project.check(&[]).expect_code(0);
    project.sh("rm -rf .git && echo 'gitdir: ../missing' > .git").expect_code(0);
    project.check(&["--run", "true"]).expect_code(1).expect_text("git worktree repair");
}

#[test]
fn protect_lists_no_file_of_a_denied_repository() {
    for pointer in [
        "echo 'gitdir: private/.git' > .git",
        "ln -s private/.git .git",
        "git clone -q --shared --no-checkout private clone && mv clone/.git .",
    ] {
        for project in Project::for_each_user() {
            project.write_criteria("protect = ['spec']\n[[check]]\nrun = 'true'\n");
            project.sh(PRIVATE_REPOSITORY).expect_code(0);
            project.sh(&format!("mv ../private . && {pointer}")).expect_code(0);
            let run = project.check(&["--deny-read", "private"]).expect_code(1);
            run.expect_text("deny_read hides").expect_no_text("CANARY");
        }
    }
}

#[test]
fn git_accepts_another_owner_only_with_safe_directory() {
    if !rustix::process::geteuid().is_root() {
        return ignore_test("changing a repository's owner requires root");
    }
    for fixture in SandboxFixture::for_machines(&JAILS) {
        fixture.write("file", "TODO\n").commit();
        Project::new().sh(&format!("chown -R 1234:1234 {}", fixture.root.display())).expect_code(0);
        // An ordinary user's jail, like a copy, presents the workspace as that user's own.
        if !fixture.machine.has_landlock_only() && fixture.home.metadata().unwrap().uid() == 0 {
            fixture.exec(&[], "git grep TODO").expect_text("dubious ownership");
        }
        for value in [fixture.root.clone(), fixture.base.join("*"), "*".into()] {
            fixture.write(fixture.home.join(".gitconfig"), "[include]\npath = ~/safe\n");
            fixture.write(
                fixture.home.join("safe"),
                format!("[safe]\ndirectory = {}\n", value.display()),
            );
            fixture.exec(&[], "git grep TODO").expect_code(0);
        }
    }
}
