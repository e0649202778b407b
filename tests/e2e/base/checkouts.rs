//! A revision is read without git, and agrees with `git status`.

use crate::support::{Project, RunExt};

const CRITERIA: &str = "protect = ['tests']\n[[check]]\nrun = 'test -f donegate.toml'";

fn create_project() -> Project {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("tests/a/t.txt", "one\ntwo\n").write("tests/b/u", "x\n");
    project
}

fn get_head(project: &Project) -> String {
    project.sh("git rev-parse HEAD").expect_code(0).stdout.trim().to_owned()
}

#[test]
fn clean_checkout_satisfies_protect_and_an_edit_does_not() {
    let clone = "git clone -q . ../clone";
    let sparse = format!("{clone} && git -C ../clone sparse-checkout set tests/a");
    let filter = "-c 'filter.case.clean=tr a-z A-Z' -c 'filter.case.smudge=tr A-Z a-z'";
    let old_mode = r#"blob=$(git rev-parse HEAD:tests/b/u | sed 's/../\\x&/g')
        tree=$(printf "100664 u\0$blob" | git hash-object -wt tree --literally --stdin)
        tests=$(git ls-tree HEAD:tests | sed "s/$(git rev-parse HEAD:tests/b)/$tree/" | git mktree)
        root=$(git ls-tree HEAD | sed "s/$(git rev-parse HEAD:tests)/$tests/" | git mktree)
        git update-ref HEAD $(git commit-tree -m mode $root) && git clone -q . ../clone"#;
    // The setup before the commit, the checkout, and whether an object id as the base agrees too.
    for (setup, checkout, supports_id) in [
        ("", "git clone -q -c core.autocrlf=true . ../clone", true),
        ("", &sparse, false),
        ("", &format!("{sparse} --sparse-index"), false),
        ("", "git clone -q --shared . ../clone", true),
        ("", "git clone -q --reference . file://$PWD ../clone", true),
        ("", "git clone -q --separate-git-dir ../git . ../clone", true),
        ("", "git clone -q --ref-format=reftable . ../clone", true),
        (
            "",
            "git config uploadpack.allowFilter true && git clone -q --filter=tree:0 file://$PWD ../clone",
            true,
        ),
        ("", &format!("{clone} && git -C ../clone update-index --split-index"), true),
        ("", old_mode, true),
        ("echo 'u ident' > tests/b/.gitattributes; echo '$Id$' > tests/b/u", clone, true),
        (r"echo 'u eol=crlf' > .gitattributes; printf 'caf\xe9\n' > tests/b/u", clone, true),
        (
            r"echo 'u working-tree-encoding=UTF-16LE' > .gitattributes; printf 'a\0\n\0' > tests/b/u",
            clone,
            true,
        ),
        (
            "echo 'u filter=case' > .gitattributes; echo X > tests/b/u",
            &format!("git clone -q {filter} . ../clone"),
            false,
        ),
        ("ln -s u tests/b/link", "git clone -q -c core.symlinks=false . ../clone", false),
        (
            "chmod +x tests/b/u",
            &format!(
                "{clone} && cd ../clone && git config core.fileMode false && chmod -x tests/b/u"
            ),
            false,
        ),
    ] {
        let project = create_project();
        project.sh(setup).expect_code(0);
        project.commit().sh(checkout).expect_code(0);
        assert_eq!(project.sh("git -C ../clone status --porcelain").stdout, "", "{checkout}");
        let head = get_head(&project);
        let bases = [Some("HEAD"), supports_id.then_some(&head)];
        let assert_exit_code = |expected| {
            for base in bases.into_iter().flatten() {
                let run = project.check(&["-C", "../clone", "--base", base]);
                assert_eq!(run.code, expected, "{setup}; {checkout}; {base}: {}", run.stdout);
            }
        };
        assert_exit_code(0);
        project.write("../clone/tests/a/t.txt", "one\nsix\n");
        assert_exit_code(1);
    }
}

#[test]
fn protect_reports_cleared_executable_bit_and_unconfigured_crlf() {
    for change in ["chmod -x tests/run", r"sed -i 's/$/\r/' tests/run"] {
        let project = create_project();
        project.write_script("tests/run", "exit 1\n").write(".gitattributes", "*.png binary\n");
        project.commit().sh(change).expect_code(0);
        project.check(&[]).expect_code(1).expect_text("tests/run: modified");
    }
}

#[test]
fn object_id_as_base_is_not_affected_by_sparse_checkout() {
    let project = create_project();
    project.commit().sh("git sparse-checkout set tests/a").expect_code(0);
    project.check(&["--base", &get_head(&project)]).expect_code(1).expect_text("b/u: removed");
}

#[test]
fn object_id_as_base_never_resolves_to_a_branch() {
    let project = create_project();
    let head = get_head(project.commit());
    project.sh("rm -rf .git && git init -q --object-format=sha256").expect_code(0);
    project.commit().sh(&format!("git branch {head}")).expect_code(0);
    for base in [head.clone(), format!("{head}~0")] {
        project.check(&["--base", &base]).expect_code(1).expect_text("not a commit");
    }
}

#[test]
fn revision_is_read_without_git_on_path_for_each_ref_format() {
    for format in ["files", "reftable"] {
        let project = create_project();
        project.sh(&format!("git init -q -b main --ref-format={format}")).expect_code(0);
        project.commit().sh("git tag -am one v1 && git branch old && git gc -q").expect_code(0);
        project.write("tests/b/u", "y\n").commit();
        for (base, code) in [("HEAD", 0), ("main", 0), ("HEAD~1", 1), ("v1", 1), ("old", 1)] {
            let mut command = project.donegate(&["check", "--base", base]);
            let run = command.env("PATH", "/nonexistent").run().expect_code(code);
            assert_eq!(run.stdout.contains("b/u: modified"), code == 1, "{format} {base}");
        }
    }
}

#[test]
fn treeless_clone_with_older_base_is_refused_with_a_remedy_that_works() {
    let project = create_project();
    project.commit().write("new", "").commit();
    let clone = "git config uploadpack.allowFilter true && git clone -q --filter=tree:0 file://$PWD ../clone";
    project.sh(clone).expect_code(0);
    let arguments = ["-C", "../clone", "--base", "HEAD~1"];
    project.check(&arguments).expect_code(1).expect_text("git archive REV");
    project.sh("git -C ../clone archive HEAD~1 >/dev/null").expect_code(0);
    project.check(&arguments).expect_code(0);
}

#[test]
fn fifo_in_repository_is_refused_without_blocking() {
    let project = create_project();
    project.commit().sh("mkfifo .git/packed-refs").expect_code(0);
    project.check(&["--base", "HEAD~0"]).expect_code(1).expect_text("special file");
}

#[test]
fn excludes_file_is_found_through_includes_and_variables() {
    let project = create_project();
    project.commit().write("debug.log", "").write("../ignore", "*.log\n");
    let settings = project.base.join("settings");
    project.write(&settings, format!("[core]\nexcludesFile = {}/ignore\n", project.base.display()));
    let check = || project.donegate(&["check", "--run", r#"test ! -s "$DONEGATE_CHANGED_FILES""#]);
    check().run().expect_code(1);
    check().env("GIT_CONFIG_GLOBAL", &settings).run().expect_code(0);
    let mut command = check();
    command.env_remove("GIT_CONFIG_NOSYSTEM").env("GIT_CONFIG_SYSTEM", &settings);
    command.run().expect_code(0);
    project.sh("git config --global include.path $PWD/../settings").expect_code(0);
    check().run().expect_code(0);
}
