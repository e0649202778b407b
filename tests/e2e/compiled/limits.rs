//! Large input is streamed, and outsized commands are refused or wrapped at once.

use std::fs::File;
use std::io::Write;

use super::write_optional_checks;
use crate::support::Project;

#[test]
fn pipes_and_searches_use_bounded_memory() {
    let project = Project::new();
    let mut file = File::create(project.path("big")).unwrap();
    let lines = "a line of hay\n".repeat(100_000);
    (0..40).for_each(|_| file.write_all(lines.as_bytes()).unwrap());
    let holes = File::create(project.path("holes")).unwrap();
    holes.set_len(200 << 20).unwrap();
    for (command, expected) in [
        ("grep -c needle holes", "0\n"),
        ("cat big | head -1", "a line of hay\n"),
        ("cat big big big big big big | grep -c needle", "0\n"),
        ("cat big | tail -1 | wc -c", "14\n"),
    ] {
        assert_eq!(project.run(&["exec", "--engine", "compiled", command]).stdout, expected);
    }
    project
        .run(&["exec", "--engine", "compiled", "x=$(cat big)"])
        .expect_code(125)
        .expect_text("buffer size limit");
}

#[test]
fn compiled_loop_times_out_with_partial_output() {
    let spin = "echo begun; for a in {1..999}; do for b in {1..999}; do for c in {1..999}; do :; done; done; done";
    let run =
        Project::new().run(&["exec", "--json", "--engine", "compiled", "--timeout", "3s", spin]);
    assert_eq!(
        (&run.json()["status"], &run.json()["stdout"]),
        (&"timeout".into(), &"begun\n".into())
    );
}

#[test]
fn deep_nesting_is_refused() {
    let project = Project::new();
    for (open, close) in [
        ("(", ")"),
        ("( ", ")"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("echo \"${a:-", "}\""),
        ("if ", "; then :; fi"),
        ("case a in a) ", ";; esac"),
        ("! ", ""),
    ] {
        for closers in [0, 4000] {
            let criteria = write_optional_checks(
                &project,
                [format!("{}true{}", open.repeat(4000), close.repeat(closers)).as_str()],
            );
            project.run(&["explain", &criteria]).expect_code(2).expect_text("levels deep");
        }
    }
}

#[test]
fn oversized_words_and_patterns_are_wrapped() {
    let commands = [
        "echo {1..99999999999}".to_owned(),
        format!("[[ a =~ {}", "(a ".repeat(30)),
        format!("echo {}", "{a,b}".repeat(200)),
        format!("echo {}a{}", "{a,".repeat(9000), "}".repeat(9000)),
        format!("echo {}", "{1..9000} ".repeat(5000)),
        format!("grep -E '{}a{}' f", "(".repeat(9000), ")".repeat(9000)),
        "grep -E '((a{255}){255}){255}' f".to_owned(),
        format!("jq '{}.{}' f", "[".repeat(9000), "]".repeat(9000)),
        format!("find . {} -print", "! ".repeat(9000)),
        format!("test {} a", "! ".repeat(9000)),
        format!("{}:{}", "case a in a) ".repeat(30), " ; esac".repeat(30)),
    ];
    let project = Project::new();
    let criteria = write_optional_checks(&project, commands.iter().map(String::as_str));
    let explained = project.run(&["explain", "--json", &criteria]).json();
    for (command, check) in commands.iter().zip(explained["checks"].as_array().unwrap()) {
        assert_eq!(check["engine"], "wrapped", "{command:.40}");
    }
}
