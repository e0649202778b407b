//! Seeded mutations of a workspace. A failure prints the script that reproduces it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{create_base, create_patch, run_jobs};
use crate::support::Project;

const BASE: &str = r#"mkdir -p src/deep tests out; echo 0 >answer; seq 40 >src/deep/numbers
    echo 'grep -qx 42 answer' >tests/run.sh; echo 1 >tests/data; echo 1 >out/keep; echo 1 >src/lib.py
    ln -s deep src/link; printf 'a\0b' >src/blob"#;
const PATHS: &[&str] = &[
    "answer",
    "out",
    "src",
    "src/blob",
    "src/deep",
    "src/deep/numbers",
    "src/lib.py",
    "src/link",
    "src/new",
    "tests",
    "tests/data",
    "tests/new",
    "tests/run.sh",
];
/// Changes to `$p` that a diff can express.
const EDITS: &[&str] = &[
    "echo 42 >answer",
    "echo more >>$p",
    "printf end >>$p",
    "sed -i 20d $p",
    r"printf '\0\1' >>$p",
    "test -f $p && chmod +x $p",
    "rm -r $p",
    "mv $p $p.moved",
    "test -f $p && cp $p 'src/a cöpy' && echo 1 >>$p",
    "rm -rf $p; : >$p",
    "rm -rf $p; mkdir -p $p/a; echo 1 >$p/a/b",
    "rm -rf $p; ln -s absent $p",
];
/// Changes to `$p` that can break a scan, a copy or a mount.
const DAMAGE: &[&str] = &[
    "chmod 0 $p",
    "chmod 444 $p",
    "rm -rf $p; mkfifo $p",
    "rm -rf $p; ln -s ${p##*/} $p",
    "rm -rf $p; ln -s ../../canary $p",
    "rm -rf $p; echo junk >$p",
    r"rm -rf $p; mkdir $p; touch $p/$'\xff\n'",
    "rm -rf $p; mkdir -p $p/$(printf 'd/%.0s' {1..300})",
];
const DAMAGED_PATHS: &[&str] =
    &[".", ".git", ".git/index", ".git/HEAD", ".gitignore", ".venv", ".env"];

/// One to three mutations. One that does not suit its path fails, and has no effect.
fn generate_script(rng: &mut Rng, mutations: &[&str], paths: &[&str]) -> String {
    let steps = (0..rng.usize(1..=3)).map(|_| {
        let (path, mutation) = (rng.choice(paths).unwrap(), rng.choice(mutations).unwrap());
        // Opening a FIFO would block, and the others follow links.
        format!("p={path}; [ -p $p ] || [ -p answer ] || ({mutation}) 2>/dev/null || :\n")
    });
    steps.collect()
}

#[test]
fn mutated_workspace_always_gets_a_score() {
    let project = Project::unprivileged();
    create_base(&project, BASE);
    project.write("canary", "alive");
    let (mutations, paths) = ([EDITS, DAMAGE, DAMAGE].concat(), [PATHS, DAMAGED_PATHS].concat());
    let scripts: Vec<_> = (0..40)
        .map(|seed| generate_script(&mut Rng::with_seed(seed), &mutations, &paths))
        .collect();
    let checks = json!([{"run": "grep -q 1 src/lib.py"}, {"run": "bash tests/run.sh"}]);
    let mut jobs = Vec::new();
    for (index, script) in scripts.iter().enumerate() {
        project.sh(&format!("cp -a base {index} && cd {index} || exit\n{script}")).expect_code(0);
        let mut job = json!({"workspace": index.to_string(), "criteria": {"check": checks}});
        if index % 2 == 0 {
            job["base"] = "base".into();
            job["criteria"]["restore"] = json!(["tests/**"]);
        }
        jobs.push(job);
    }
    let configurations: [&[&str]; 3] =
        [&[], &["--sandbox", "landlock"], &["--allow-write", "out", "--deny-read", "**/.env"]];
    for args in configurations {
        let reports = run_jobs(&project, &[args, &["--timeout", "2s"]].concat(), &jobs);
        for (report, script) in reports.iter().zip(&scripts) {
            assert!(report["score"].is_number(), "{args:?}\n{script}{report}");
        }
    }
    project.sh("chmod -R u+rwx .");
}

#[test]
fn task_with_a_missing_tool_never_gives_a_mutated_workspace_a_score() {
    let project = Project::unprivileged();
    create_base(&project, BASE);
    let criteria = json!({"check": [{"run": "donegate-absent-tool answer"}]});
    let scripts: Vec<_> =
        (100..110).map(|seed| generate_script(&mut Rng::with_seed(seed), EDITS, PATHS)).collect();
    let jobs = scripts.iter().map(|script| {
        json!({"patch": create_patch(&project, script), "base": "base", "criteria": criteria})
    });
    for (report, script) in run_jobs(&project, &[], &Vec::from_iter(jobs)).iter().zip(&scripts) {
        assert!(report["verdict"] == "error" && report.get("score").is_none(), "{script}{report}");
    }
}

#[test]
fn patch_job_matches_the_workspace_that_git_applies_it_to() {
    let project = Project::unprivileged();
    create_base(&project, BASE);
    let list_files = r"find . -name .git -prune -o -printf '%p %y %l\n' -type f \
        -exec cksum {} \; -perm -100 -printf '%p is executable\n' | sort
        cat $DONEGATE_CHANGED_FILES $DONEGATE_DIFF";
    let checks = json!([{"run": "bash -c \"$SCRIPT\"", "env": {"SCRIPT": list_files}}]);
    let criteria = [
        json!({"protect": ["tests/**"], "outputs": ["out", "src/link"], "check": checks}),
        json!({"restore": ["tests/**"], "check": checks}),
    ];
    let mut jobs = Vec::new();
    let mut scripts = Vec::new();
    for seed in 200..240 {
        let script = generate_script(&mut Rng::with_seed(seed), EDITS, PATHS);
        let patch = create_patch(&project, &script);
        project.write("patch", &patch);
        let apply = format!("cp -a base {seed} && git -C {seed} apply --allow-empty ../patch");
        project.sh(&apply).expect_code(0);
        let criteria = &criteria[seed as usize % 2];
        jobs.push(json!({"workspace": seed.to_string(), "base": "base", "criteria": criteria}));
        jobs.push(json!({"patch": patch, "base": "base", "criteria": criteria}));
        scripts.push(script);
    }
    let reports = run_jobs(&project, &[], &jobs);
    let summarize = |report: &Value| {
        let violations = report["violations"].as_array().unwrap().iter();
        let subjects: Vec<_> = violations.map(|violation| &violation["subject"]).collect();
        json!([report["verdict"], subjects, report["checks"][0]["stdout"]])
    };
    for ([workspace, patch], script) in reports.as_chunks::<2>().0.iter().zip(scripts) {
        assert_eq!(workspace["checks"][0]["status"], "pass", "{script}{workspace}");
        assert_eq!(summarize(patch), summarize(workspace), "{script}{patch}");
    }
    for verdict in ["complete", "incomplete"] {
        assert!(reports.iter().any(|report| report["verdict"] == verdict));
    }
}
