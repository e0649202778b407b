//! A check may not pass on its own repair of an untracked file.

use crate::support::Project;

#[test]
fn repair_of_untracked_file_fails_with_or_without_a_repository() {
    for has_repository in [false, true] {
        for project in Project::for_each_user() {
            project.write("README", "text\n");
            if has_repository {
                project.commit();
            }
            for path in ["new.py", "src/build/report.py", "settings.json", "expected.out"] {
                project.write(path, "x=1\n");
            }
            for scratch in ["overlay", "copy"] {
                for (command, expected) in [
                    ("sed -i s/1/2/ new.py", "new.py (modified)"),
                    ("echo x=2 > settings.json", "settings.json (modified)"),
                    ("echo x=2 > expected.out", "expected.out (modified)"),
                    ("mv new.py renamed.py", "new.py (removed)"),
                    ("rm -r src", "src/build/report.py (removed)"),
                ] {
                    project
                        .check(&["--scratch", scratch, "--run", command])
                        .expect_code(1)
                        .expect_text(expected);
                }
                project
                    .check(&["--scratch", scratch, "--run", "sed -i s/2/3/ new.py && touch new"])
                    .expect_code(0);
            }
            project
                .write_criteria("[[check]]\nrun = 'sed -i s/1/2/ new.py'\nmay_change = ['*.py']");
            project.check(&[]).expect_code(0);
        }
    }
}

#[test]
fn repair_of_file_in_nested_repository_fails() {
    let project = Project::new();
    project.write("README", "").commit().write("vendor/report.txt", "old\n");
    project.sh("cd vendor && git init -q && git add .").expect_code(0);
    project
        .check(&["--run", "echo new > vendor/report.txt"])
        .expect_code(1)
        .expect_text("vendor/report.txt (modified)");
}

#[test]
fn regenerating_untracked_report_or_build_product_passes() {
    for has_repository in [false, true] {
        let project = Project::new();
        project.write(".gitignore", "/dist\n").write("src/.gitignore", "*.gen.c\n");
        if has_repository {
            project.commit();
        }
        project.write("target/CACHEDIR.TAG", "");
        for (path, content) in [
            ("dist/app.js", "old"),
            ("src/parser.gen.c", "old"),
            ("junit.xml", "old"),
            ("test-report.txt", "old"),
            ("htmlcov/index.html", "old"),
            (".coverage", "old"),
            ("build.log", "old"),
            ("target/debug/app.d", "old"),
            ("node_modules/.cache/entry", "old"),
            ("app", "\x7fELF"),
        ] {
            project
                .write(path, content)
                .check(&["--run", &format!("echo new > {path}")])
                .expect_code(0);
        }
    }
}

#[test]
fn rewriting_report_fails_if_it_is_tracked_or_an_output() {
    let project = Project::new();
    let check = "[[check]]\nrun = 'echo new > report.md'";
    project
        .write("report.md", "old")
        .write_criteria(&format!("outputs = ['./report.md']\n{check}"));
    project.check(&[]).expect_code(1).expect_text("report.md (modified)");
    project.write_criteria(check).check(&[]).expect_code(0);
    project.commit().check(&[]).expect_code(1).expect_text("report.md (modified)");
}

#[test]
fn repair_of_executable_bit_fails_unless_may_change_lists_the_file() {
    for project in Project::for_each_user() {
        let run = "chmod +x run.sh && ./run.sh";
        project.write("run.sh", "exit 0\n").commit();
        for scratch in ["overlay", "copy"] {
            let result = project.check(&["--scratch", scratch, "--run", run]);
            result.expect_code(1).expect_text("run.sh (modified)");
        }
        project.write_criteria(&format!(
            "[[check]]\nrun = '{run}'\nmay_change = ['run.sh']\n[[check]]\nrun = 'touch new'"
        ));
        project.check(&[]).expect_code(0);
        project.sh("chmod +x run.sh").expect_code(0);
        project.check(&["--run", run]).expect_code(0);
    }
}
