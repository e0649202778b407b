//! Applies random edits to real projects, and compares every reused verdict with a fresh one.

use std::fmt::Write;

use super::run_after_clock_tick;
use crate::support::{Project, Run, has_tools, list_toolchain_variables};

struct Toolchain {
    tools: &'static [&'static str],
    command: &'static str,
    /// Each file with `41` fails the suite if that becomes `43`.
    files: &'static [(&'static str, &'static str)],
    /// A new file that fails the suite.
    addition: (&'static str, &'static str),
    /// Builds outside the sandbox, so that the check only stats some sources.
    prebuild: &'static str,
    edit_count: usize,
}

/// In every project: an ignored file, a link, a program and its file outside the workspace, and
/// documents that nothing reads.
const COMMON_FILES: [(&str, &str); 7] = [
    (".gitignore", "/ignored\n/target\n*.o\n/program\n__pycache__\n"),
    ("ignored/value", "41\n"),
    ("data/value", "41\n"),
    ("../kit/bin/verify", "#!/bin/sh\ngrep -qx 41 \"${0%/*}/../lib/value\"\n"),
    ("../kit/lib/value", "41\n"),
    ("docs/guide.md", "41\n"),
    ("docs/notes.md", "41\n"),
];

const PYTHON: Toolchain = Toolchain {
    tools: &["python3"],
    command: "python3 -m unittest discover -s tests -t .",
    files: &[
        ("value.py", "VALUE = 41\n"),
        ("tests/__init__.py", ""),
        (
            "tests/test_value.py",
            "import unittest, value\nclass Test(unittest.TestCase):\n    def test_value(self):\n        \
             for actual in value.VALUE, int(open('ignored/value').read()), int(open('link').read()):\n            \
             self.assertEqual(actual, 41)\n",
        ),
    ],
    addition: ("value/__init__.py", "VALUE = 0\n"),
    prebuild: "python3 -m compileall -q .",
    edit_count: 10,
};

const NODE: Toolchain = Toolchain {
    tools: &["node"],
    command: "node --test",
    files: &[
        ("node_modules/value/index.js", "module.exports = 41;\n"),
        (
            "test/value.test.js",
            "const read = (path) => Number(require('fs').readFileSync(path));\n\
             require('node:test')('value', () => require('assert').deepEqual(\n\
             [require('value'), read('ignored/value'), read('link')], Array(3).fill(41)));\n",
        ),
    ],
    addition: ("test/node_modules/value.js", "module.exports = 0;\n"),
    prebuild: "true",
    edit_count: 8,
};

const MAKE: Toolchain = Toolchain {
    tools: &["make", "gcc"],
    command: "make -s && ./program",
    files: &[
        (
            "Makefile",
            "program: main.o\n\tgcc -o $@ $^\nmain.o: main.c ignored/value link $(wildcard */value.h)\n\tgcc -Ifirst -Isecond -c main.c\n",
        ),
        ("second/value.h", "#define VALUE 41\n"),
        (
            "main.c",
            "#include <value.h>\nint values[] = { VALUE,\n#include \"ignored/value\"\n,\n#include \"link\"\n};\n\
             int main(void) { return values[0] + values[1] + values[2] != 3 * 41; }\n",
        ),
    ],
    addition: ("first/value.h", "#define VALUE 0\n"),
    prebuild: "make -s",
    edit_count: 12,
};

const CARGO: Toolchain = Toolchain {
    tools: &["cargo"],
    command: "cargo test -q --tests",
    files: &[
        ("Cargo.toml", "[package]\nname = 'value'\nversion = '0.1.0'\nedition = '2024'\n"),
        ("src/value.rs", "pub const VALUE: u8 = 41;\n"),
        (
            "src/lib.rs",
            "pub mod value;\n#[test]\nfn value() {\n    let linked = std::fs::read_to_string(\"link\").unwrap();\n    \
             let ignored = include!(\"../ignored/value\");\n    \
             assert_eq!([value::VALUE, ignored, linked.trim().parse().unwrap()], [41; 3]);\n}\n",
        ),
    ],
    addition: ("build.rs", "fn main() { panic!() }\n"),
    prebuild: "true",
    edit_count: 5,
};

const GO: Toolchain = Toolchain {
    tools: &["go"],
    command: "go test -vet=off .",
    files: &[
        ("go.mod", "module value\n"),
        ("value.go", "package value\n\nconst Value = \"41\\n\"\n"),
        (
            "value_test.go",
            "package value\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestValue(t *testing.T) {\n\
             \tfor _, path := range []string{\"ignored/value\", \"link\"} {\n\
             \t\tif text, _ := os.ReadFile(path); string(text) != Value {\n\t\t\tt.Fail()\n\t\t}\n\t}\n}\n",
        ),
    ],
    addition: ("other.go", "package other\n"),
    prebuild: "true",
    edit_count: 5,
};

/// Scripts that edit `$file`.
const EDITS: [&str; 10] = [
    // The inode, the size and the mtime stay.
    "cp -p $file ../old && sed s/41/43/ ../old > $file && touch -r ../old $file",
    "sed -i s/41/43/ $file",
    "touch $file",
    "chmod 644 $file",
    "chmod 000 $file",
    "mv $file $file.renamed",
    "rm $file",
    "sed s/41/43/ $file > $file.target && touch -r $file $file.target && ln -sf ${file##*/}.target $file",
    "echo 43 > data/other && touch -r data/value data/other && ln -sfn data/other link",
    "echo 43 > docs/new-$RANDOM.md",
];

fn reset_project(project: &Project, toolchain: &Toolchain) {
    project.sh("rm -rf ./* ../kit").expect_code(0);
    for (path, content) in COMMON_FILES.iter().chain(toolchain.files) {
        project.write(path, content);
    }
    project.write_criteria(&format!("[[check]]\nrun = 'verify && {}'", toolchain.command));
    let script =
        format!("chmod +x ../kit/bin/* && ln -s data/value link && {}", toolchain.prebuild);
    project.sh(&script).expect_code(0);
}

fn run_check(project: &Project, args: &[&str]) -> Run {
    let mut command = project.donegate(&["check", "--json"]);
    let path = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
    let path = format!("{}/kit/bin:{}", project.base.display(), path.unwrap().display());
    run_after_clock_tick(command.args(args).envs(list_toolchain_variables()).env("PATH", path))
}

/// `DONEGATE_SEEDS=0..100` makes a long run of it.
fn assert_reused_verdicts_are_fresh(toolchain: &Toolchain) {
    if !has_tools(toolchain.tools) {
        return;
    }
    let seeds = std::env::var("DONEGATE_SEEDS").unwrap_or("0..1".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed * 100 + toolchain.command.len() as u64);
        let args = ["--sandbox", if seed % 4 == 3 { "landlock" } else { "namespaces" }];
        let project = Project::new();
        let paths: Vec<_> =
            COMMON_FILES[1..].iter().chain(toolchain.files).map(|it| it.0).collect();
        let mut history = String::new();
        let mut is_passing = false;
        let mut reuse_count = 0;
        for index in 0..toolchain.edit_count {
            if !is_passing {
                reset_project(&project, toolchain);
                run_check(&project, &args).expect_code(0);
                history = format!("seed {seed}");
            }
            let (added_path, added_content) = toolchain.addition;
            let script = match random.usize(..=EDITS.len()) {
                _ if index == 0 => "echo more >> docs/guide.md".to_owned(),
                choice if choice < EDITS.len() => {
                    format!("file={}; {}", random.choice(&paths).unwrap(), EDITS[choice])
                }
                _ => format!(
                    "mkdir -p $(dirname {added_path}); echo '{added_content}' > {added_path}"
                ),
            };
            // An edit can fail on a file that an earlier one removed.
            project.sh(&script);
            write!(history, "\n{script}").unwrap();
            let run = run_check(&project, &args);
            is_passing = run.code == 0;
            if run.json()["checks"][0]["cached"] == true {
                reuse_count += 1;
                let fresh = run_check(&project, &[&args[..], &["--fresh"]].concat());
                assert_eq!(run.code, fresh.code, "{history}\n{fresh}");
            }
            assert!(reuse_count > 0, "a docs edit made the check run: {history}\n{run}");
        }
    }
}

#[test]
fn reused_verdicts_equal_fresh_ones_under_python() {
    assert_reused_verdicts_are_fresh(&PYTHON);
}

#[test]
fn reused_verdicts_equal_fresh_ones_under_node() {
    assert_reused_verdicts_are_fresh(&NODE);
}

#[test]
fn reused_verdicts_equal_fresh_ones_under_make_with_gcc() {
    assert_reused_verdicts_are_fresh(&MAKE);
}

#[test]
fn reused_verdicts_equal_fresh_ones_under_cargo() {
    assert_reused_verdicts_are_fresh(&CARGO);
}

#[test]
fn reused_verdicts_equal_fresh_ones_under_go() {
    assert_reused_verdicts_are_fresh(&GO);
}
