use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use donegate_fs::StatSignature;

use crate::*;

struct Fixture {
    _temp: tempfile::TempDir,
    root: PathBuf,
    state: PathBuf,
}

impl Fixture {
    fn new(script: &str) -> Fixture {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().join("work");
        let state = temp.path().join("state");
        fs::create_dir(&root).unwrap();
        let fixture = Fixture { _temp: temp, root, state };
        fixture.sh(script);
        fixture
    }

    fn sh(&self, script: &str) -> String {
        let git = "git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }";
        let mut bash = Command::new("bash");
        let output = bash.arg("-ec").arg(format!("{git}\n{script}")).current_dir(&self.root);
        let output = output.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn scan(&self) -> Tree {
        Tree::scan(&self.root, &self.state, &[]).unwrap()
    }

    fn assert_agrees_with_git(&self) {
        let listed = self.sh("git ls-files -z --cached --others --exclude-standard");
        let listed: BTreeSet<_> = listed.split_terminator('\0').collect();
        assert_eq!(list_paths(&self.scan()), Vec::from_iter(listed));
    }
}

fn list_paths(tree: &Tree) -> Vec<&str> {
    tree.entries().iter().map(|entry| entry.path().to_str().unwrap()).collect()
}

fn format_changes(changes: Vec<Change>) -> Vec<String> {
    changes.iter().map(Change::to_string).collect()
}

#[test]
fn scan_matches_git_for_each_index_format() {
    let files =
        "mkdir -p a/b a.b target/deep; touch a/b/c a/x.log a.b/y a-z target/{kept,deep/junk}
        touch a/$(printf 'n%.0s' {1..200}).log later; printf 'target/\\n*.log\\n' > .gitignore
        git add .gitignore a.b; git add -f target/kept a/n*";
    for (init, then) in [
        ("", ""),
        ("", "git add -N later"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --split-index; git add -f a/x.log"),
        ("--object-format=sha256", ""),
    ] {
        Fixture::new(&format!("git init -q {init}; {files}; {then}")).assert_agrees_with_git();
    }
}

#[test]
fn scan_matches_git_for_random_ignore_rules() {
    let pieces = ["a", "b", "*", "**", "?", "/", "/", "[a-b]", ".c", "{a,b}", "\\!", " "];
    let fixture = Fixture::new(
        "git init -q; mkdir -p {a,b,ab}/{a,b}; touch {.,a,b,ab,a/a,a/b,b/a}/{a.c,ba,'{a,b}','!a'}",
    );
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        for file in [".gitignore", "a/.gitignore", ".git/info/exclude"] {
            let mut text = String::new();
            for _ in 0..random.usize(..4) {
                text += ["", "", "!"][random.usize(..3)];
                text.extend((0..random.usize(1..4)).map(|_| random.choice(pieces).unwrap()));
                text += ["\n", "\r\n"][random.usize(..2)];
            }
            fs::write(fixture.root.join(file), text).unwrap();
        }
        fixture.assert_agrees_with_git();
    }
}

#[test]
fn linked_worktrees_and_nested_repositories_use_their_own_index() {
    let mut fixture = Fixture::new(
        "git init -q; touch kept.log; echo '*.log' > .git/info/exclude; git add -f kept.log
         git commit -qm one; git worktree add -q ../linked; cd ../linked; touch junk.log
         git init -q inner; cd inner; touch own.log built; echo built > .gitignore",
    );
    fixture.root.set_file_name("linked");
    assert_eq!(list_paths(&fixture.scan()), ["inner/.gitignore", "inner/own.log", "kept.log"]);
}

#[test]
fn scan_includes_ignored_paths_only_with_a_filter() {
    let fixture = Fixture::new("mkdir -p out/a out/b; touch out/{a,b}/f; echo out > .gitignore");
    assert_eq!(list_paths(&fixture.scan()), [".gitignore"]);
    let outputs = vec![PathBuf::from("out/a")];
    let tree = Tree::scan(&fixture.root, &fixture.state, &[&outputs]).unwrap();
    assert_eq!(list_paths(&tree), [".gitignore", "out/a/f"]);
}

#[test]
fn comparison_reports_each_change_kind() {
    let fixture = Fixture::new("for f in edit gone link mode same; do echo one > $f; done");
    let before = fixture.scan();
    fixture.sh("echo two > edit; rm gone link; touch new; echo one > same");
    symlink("same", fixture.root.join("link")).unwrap();
    fs::set_permissions(fixture.root.join("mode"), fs::Permissions::from_mode(0o755)).unwrap();
    let after = fixture.scan();
    assert_eq!(
        format_changes(after.list_changes_since(&before)),
        ["edit (modified)", "gone (removed)", "link (modified)", "mode (modified)", "new (added)"]
    );
    assert_ne!(before.compute_digest(), after.compute_digest());
    let stored = Tree::load(&fixture.state, &before.store(&fixture.state).unwrap()).unwrap();
    assert_eq!(after.list_changes_since(&stored), after.list_changes_since(&before));
}

#[test]
fn scan_detects_edit_with_same_size_and_mtime() {
    let fixture = Fixture::new("echo one > f; touch -d 2020-01-01 f; sleep 0.05");
    let before = fixture.scan();
    fixture.sh("echo two > f; touch -d 2020-01-01 f");
    assert_eq!(format_changes(fixture.scan().list_changes_since(&before)), ["f (modified)"]);
}

#[test]
fn rescan_reuses_digest_only_after_a_clock_tick() {
    let fixture = Fixture::new("echo one > f");
    let mut stale = fixture.scan();
    let real = std::mem::take(&mut stale.entries[0].sha256);
    for (is_signature_reliable, expected) in [(false, real), (true, [0; 32])] {
        stale.entries[0].is_signature_reliable = is_signature_reliable;
        let tree = stale.rescan(&fixture.root, &fixture.state, &[]).unwrap();
        assert_eq!(tree.entries[0].sha256, expected);
    }
    let at = |changed| StatSignature { changed, ..stale.entries[0].signature };
    assert!(!at(5_000_000_001).is_settled(5_010_000_001));
    assert!(at(5_000_000_001).is_settled(5_100_000_000));
    assert!(!at(5_000_000_000).is_settled(6_900_000_000), "whole seconds mean a coarse clock");
}

#[test]
fn comparison_reports_reverted_writes_unless_ignored() {
    let fixture = Fixture::new("mkdir src logs; echo one > src/f; echo 'log*' > .gitignore");
    for (script, expected) in [
        ("echo two > src/f; echo one > src/f", &["src/f (touched)"][..]),
        ("touch src/g; rm src/g", &["src/ (touched)"]),
        ("touch log logs/today", &[]),
        ("echo more >> log", &[]),
    ] {
        let before = fixture.scan();
        fixture.sh(&format!("sleep 0.02; {script}"));
        assert_eq!(format_changes(fixture.scan().list_writes_since(&before)), expected, "{script}");
    }
}

#[test]
fn unchanged_check_fails_after_any_write() {
    let fixture = Fixture::new(
        "mkdir -p a/b out; touch a/b/f out/page x.log; touch a/{1..600}; printf 'out\\n*.log' > .gitignore",
    );
    let outputs = vec![PathBuf::from("out")];
    for (script, expected) in [
        ("cat a/b/f; echo more >> x.log", true),
        ("echo more >> a/599", false),
        ("chmod +x a/b/f", false),
        ("touch a/b/new", false),
        ("touch out/new", false),
        ("mv a/b c; mv c a/b", false),
    ] {
        fixture.sh("sleep 0.03");
        let tree = Tree::scan(&fixture.root, &fixture.state, &[&outputs]).unwrap();
        fixture.sh(script);
        assert_eq!(tree.is_unchanged(&fixture.root), expected, "{script}");
    }
}

#[test]
fn scan_skips_fifos_huge_files_and_configured_programs() {
    let fixture = Fixture::new(
        "git init -q; touch tracked; git add tracked; rm tracked; mkdir -p .git/info; rm -f .git/info/*
         git config core.fsmonitor 'touch ran'; git config core.excludesFile pipe
         mkfifo tracked pipe .gitignore .git/info/exclude; truncate -s 5G huge; ln -s /dev/zero zero",
    );
    let tree = fixture.scan();
    assert_eq!(list_paths(&tree), ["huge", "tracked", "zero"]);
    let kinds: Vec<_> = tree.entries().iter().map(|entry| entry.kind).collect();
    assert_eq!(kinds, [EntryKind::Opaque, EntryKind::Opaque, EntryKind::Symlink]);
    assert!(!fixture.root.join("ran").exists());
}

#[test]
fn truncated_index_is_an_error_and_truncated_cache_is_ignored() {
    let fixture = Fixture::new("git init -q; touch a b; git add a b");
    let digest = fixture.scan().compute_digest();
    fixture.sh("truncate -s -9 ../state/trees/latest/*");
    assert_eq!(fixture.scan().compute_digest(), digest);
    fixture.sh("truncate -s 90 .git/index");
    assert!(matches!(Tree::scan(&fixture.root, &fixture.state, &[]), Err(TreeError::Index(_))));
}

#[test]
fn scan_rejects_nesting_over_the_limit() {
    let fixture = Fixture::new("mkdir -p $(printf 'd/%.0s' {1..200})");
    assert!(fixture.scan().entries().is_empty());
    fixture.sh("mkdir -p $(printf 'd/%.0s' {1..201})");
    assert!(matches!(Tree::scan(&fixture.root, &fixture.state, &[]), Err(TreeError::TooDeep(_))));
}
