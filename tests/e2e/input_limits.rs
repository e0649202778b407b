//! Oversized and malformed input is rejected with its cause, and extreme limits work.

use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::support::{Project, Run, RunExt};

fn check_file(name: &str, contents: impl AsRef<[u8]>) -> Run {
    Project::new().write(name, contents).run(&["check", name])
}

fn append_entry(archive: &mut Builder<Vec<u8>>, kind: EntryType, path: &str, body: &[u8]) {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(body.len() as u64);
    archive.append_data(&mut header, path, body).unwrap();
}

/// Appends the file `answer` to `archive`, and runs a batch job that requires it.
fn run_archive_job(project: &Project, mut archive: Builder<Vec<u8>>) -> Run {
    append_entry(&mut archive, EntryType::Regular, "answer", b"42");
    project.write("job.tar", archive.into_inner().unwrap());
    project.write("policy.toml", "limits.disk = '4MiB'");
    let job = json!({"id": 1, "archive": "job.tar", "criteria": {"outputs": ["answer"]}});
    project.donegate(&["batch", "--policy", "policy.toml"]).run_with_input(job.to_string())
}

#[test]
fn batch_rejects_oversized_extension_header_of_each_type() {
    use EntryType::{GNULongLink, GNULongName, XGlobalHeader, XHeader};
    for project in Project::for_each_user() {
        for kind in [GNULongName, GNULongLink, XHeader, XGlobalHeader] {
            let mut archive = Builder::new(Vec::new());
            append_entry(&mut archive, kind, "extension", &vec![b'x'; 2 << 20]);
            run_archive_job(&project, archive)
                .expect_text("headers are larger than the limit of 1 MiB");
        }
    }
}

#[test]
fn batch_rejects_oversized_sparse_map() {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNUSparse);
    header.set_size(0);
    header.as_gnu_mut().unwrap().set_is_extended(true);
    let mut extension = tar::GnuExtSparseHeader::new();
    extension.set_is_extended(true);
    let mut archive = Builder::new(Vec::new());
    archive.append_data(&mut header, "sparse", &extension.as_bytes().repeat(4096)[..]).unwrap();
    run_archive_job(&Project::new(), archive).expect_text("headers are larger than the limit");
}

#[test]
fn batch_rejects_long_path_and_pax_sparse_file() {
    for (key, value, expected) in [
        ("path", "p".repeat(5000), "limit of 4096 bytes"),
        ("linkpath", "p".repeat(5000), "limit of 4096 bytes"),
        ("GNU.sparse.major", "1".to_owned(), "PAX sparse files are not supported"),
    ] {
        let mut archive = Builder::new(Vec::new());
        archive.append_pax_extensions([(key, value.as_bytes())]).unwrap();
        run_archive_job(&Project::new(), archive).expect_text(expected).expect_no_text("pppp");
    }
}

#[test]
fn batch_counts_headers_and_implicit_directories_toward_disk_limit() {
    let (mut large_headers, mut deep_paths) = (Builder::new(Vec::new()), Builder::new(Vec::new()));
    for index in 0..12 {
        large_headers.append_pax_extensions([("comment", &vec![b'c'; 500_000][..])]).unwrap();
        append_entry(&mut large_headers, EntryType::Regular, "file", b"");
        let path = format!("{index}/{}file", "d/".repeat(100));
        append_entry(&mut deep_paths, EntryType::Regular, &path, b"");
    }
    for archive in [large_headers, deep_paths] {
        run_archive_job(&Project::new(), archive).expect_text("expands past the disk limit");
    }
}

#[test]
fn batch_unpacks_ordinary_extension_headers_and_large_file() {
    for project in Project::for_each_user() {
        let mut archive = Builder::new(Vec::new());
        append_entry(&mut archive, EntryType::XGlobalHeader, "global", b"15 comment=abc\n");
        append_entry(&mut archive, EntryType::Regular, &"n".repeat(200), &vec![1; 2 << 20]);
        archive.append_pax_extensions([("mtime", &b"1.5"[..])]).unwrap();
        let run = run_archive_job(&project, archive).expect_code(0);
        assert_eq!(run.json()["verdict"], "complete", "{run}");
    }
}

#[test]
fn hook_evaluates_payload_with_braces_and_escapes_in_strings() {
    for project in Project::for_each_user() {
        project.write_criteria("outputs = ['missing.txt']").commit();
        let message = "}".repeat(8 << 20) + &"\\\"}{\\".repeat(50_000);
        let payload = json!({"extra": [{}, {"a": {}}], "last_assistant_message": message,
            "hook_event_name": "Stop", "session_id": "one", "cwd": project.root});
        let run = project.donegate(&["hook", "claude"]).run_with_input(payload.to_string());
        run.expect_text("missing.txt").expect_no_text("payload");
    }
}

#[test]
fn hook_names_limit_that_payload_exceeds() {
    for (payload, expected) in [
        (format!(r#"{{"prompt": "{}"}}"#, "}".repeat(64 << 20)), "limit of 64 MiB"),
        (format!(r#"{{"extra": [{}0]}}"#, "0,".repeat(1_000_001)), "limit of 1000000 values"),
        (json!({"workspace_roots": vec!["."; 1001]}).to_string(), "1000 workspace_roots"),
    ] {
        let project = Project::new();
        project.write("payload.json", payload);
        project.sh("$DONEGATE hook claude < payload.json").expect_text(expected);
    }
}

#[test]
fn check_rejects_document_with_too_many_nodes() {
    for (name, contents, expected) in [
        ("c.toml", "[[check]]\n".repeat(150_000), "200000 tables and lists"),
        ("c.toml", "a.b.c.d.e = 1\n".repeat(60_000), "200000 tables and lists"),
        ("c.toml", "\n".repeat(1_000_001), "1000000 TOML tokens"),
        ("c.json", format!("[{}0]", "{},".repeat(200_000)), "200000 tables and lists"),
        ("c.json", format!("[{}0]", "0,".repeat(1_000_000)), "1000000 keys and values"),
    ] {
        check_file(name, contents).expect_code(2).expect_text(name).expect_text(expected);
    }
}

#[test]
fn check_rejects_yaml_that_expands_past_limits() {
    let mut nested = "level0: &level0 [[], []]\n".to_owned();
    for level in 1..7 {
        let aliases = format!("*level{},", level - 1).repeat(8);
        nested += &format!("level{level}: &level{level} [{aliases}]\n");
    }
    check_file("c.yaml", nested).expect_code(2).expect_text("limit of 200000 tables and lists\n");
    check_file("c.yaml", "- ".repeat(65)).expect_code(2).expect_text("limit of 64 levels");
    let repeated =
        format!("goal: &text {}\noutputs: [{}]", "x".repeat(100_000), "*text,".repeat(200));
    check_file("c.yaml", repeated).expect_code(2).expect_text("limit of 16777216 bytes of strings");
}

#[test]
fn check_loads_yaml_that_reuses_one_anchor() {
    let criteria = "check:\n- &base {run: 'test \"$MODE\" = ci', env: {MODE: ci}}\n".to_owned()
        + &"- *base\n- {<<: *base, timeout: 5m}\n".repeat(150);
    for project in Project::for_each_user() {
        project.write("donegate.yml", &criteria).check(&[]).expect_statuses(&["pass"; 301]);
    }
}

#[test]
fn check_names_json_comment() {
    for (contents, location) in [
        ("// gate\n{}", "c.json:1:1:"),
        ("{\n  /* gate */\n}", "c.json:2:3:"),
        ("{\"goal\": \"é\" # gate\n}", "c.json:1:"),
        ("{\"outputs\": [\"a\", // gate\n\"b\"]}", "c.json:1:19:"),
        ("{}\n// gate", "c.json:2:1:"),
    ] {
        let run = check_file("c.json", contents).expect_code(2);
        run.expect_text(location).expect_text("JSON does not allow comments");
    }
    check_file("c.json", r#"{"goal": "http://a \#"}"#).expect_code(2).expect_no_text("comments");
}

#[test]
fn check_names_utf16_in_each_byte_order() {
    for text in ["\u{feff}outputs = ['a']", "outputs = ['a']"] {
        for encode in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(encode).collect();
            check_file("c.toml", bytes).expect_code(2).expect_text("UTF-16");
        }
    }
}

#[test]
fn check_names_top_level_key_inside_table() {
    check_file("c.toml", "[[check]]\nrun = 'ls'\nprotect = ['tests']")
        .expect_code(2)
        .expect_text("c.toml:3:")
        .expect_text("`protect` is a top-level key")
        .expect_text("above the first table header");
    for line in
        ["protect = ['tests']", "attempts = 3", "require_result = true", "output_schema = 's.json'"]
    {
        check_file("c.toml", format!("[[check]]\nrun = 'ls'\n[check.env]\nMODE = 'fast'\n{line}"))
            .expect_code(2)
            .expect_text("c.toml:5:")
            .expect_text("is a top-level key");
    }
    check_file("c.toml", "[[check]]\nrun = 'ls'\n[check.env]\ncache = 1")
        .expect_text("put it in quotes");
    check_file("c.yaml", "check:\n- run: ls\n  goal: port")
        .expect_code(2)
        .expect_text("move it to the top level");
    Project::new()
        .write("policy.toml", "[limits]\nprocesses = 9\nallow_net = false")
        .check(&["--policy", "policy.toml", "--run", "ls"])
        .expect_code(2)
        .expect_text("`allow_net` is a top-level key");
}

#[test]
fn check_rejects_two_criteria_files_unless_one_is_named() {
    let project = Project::new();
    project.write("donegate.yaml", "outputs: [missing]");
    project.run(&["init", "--force"]).expect_code(2).expect_text("donegate.yaml is already here");
    project.write_criteria("outputs = ['donegate.toml']");
    for arguments in [&["check"][..], &["explain"], &["goal", "new", "Port"]] {
        project.run(arguments).expect_code(2).expect_text("(donegate.toml, donegate.yaml)");
    }
    project.check(&["donegate.toml"]).expect_code(0);
}

#[test]
fn check_lists_valid_fields_when_no_name_is_similar() {
    for key in ["command", "cmd", "name", "zzz"] {
        let run = check_file("c.toml", format!("[[check]]\n{key} = 'ls'")).expect_code(2);
        run.expect_no_text("did you mean").expect_text("`run`");
    }
    let project = Project::new();
    let check_policy = |policy: &str| {
        project.write("policy.toml", policy).check(&["--policy", "policy.toml", "--run", "ls"])
    };
    check_policy("design = 1").expect_code(2).expect_no_text("did you mean");
    check_policy("signers = []").expect_code(2).expect_text("did you mean `trusted_signers`?");
}

#[test]
fn protect_detects_change_in_manifest_padded_past_parser_limits() {
    let project = Project::new();
    let manifest = "[package]\nname = 'demo'\n";
    project.write("Cargo.toml", manifest).write_criteria("[[check]]\nrun = 'cargo test'").commit();
    project.run(&["goal", "new", "Port"]).expect_code(0);
    project.write("Cargo.toml", format!("{manifest}autotests = false{}", "\n".repeat(1_000_001)));
    project.run(&["goal", "complete"]).expect_code(1).expect_text("Cargo.toml (");
}

#[test]
fn policy_with_extreme_limits_runs_checks_and_goals() {
    let maximum = u64::MAX;
    for limits in [
        json!({"disk": "9EiB", "memory": "15EiB"}),
        json!({"disk": maximum, "memory": maximum, "processes": maximum, "open_files": maximum}),
        json!({"disk": "64KiB", "open_files": 48}),
    ] {
        for project in Project::for_each_user() {
            project.write("../policy.json", json!({"limits": limits}).to_string());
            project.write_criteria("check = [{run = 'env echo x > out'}, {run = 'test -s out'}]");
            project.check(&["--policy", "../policy.json"]).expect_statuses(&["pass", "pass"]);
            project.run(&["goal", "new", "Port", "--policy", "../policy.json"]).expect_code(0);
            project.run(&["goal", "complete", "--policy", "../policy.json"]).expect_code(0);
        }
    }
}

#[test]
fn policy_with_only_comments_loads_as_default() {
    for name in ["policy.toml", "policy.yaml"] {
        let project = Project::new();
        project
            .write(name, "# allow_net\n")
            .check(&["--policy", name, "--run", "ls"])
            .expect_code(0);
    }
}

#[test]
fn policy_rejects_limit_below_minimum() {
    for (name, value, minimum) in [
        ("disk", 0, "64 KiB"),
        ("memory", 512, "64 KiB"),
        ("processes", 0, "1"),
        ("open_files", 47, "48"),
    ] {
        Project::new()
            .write("policy.toml", format!("[limits]\n{name} = {value}"))
            .check(&["--policy", "policy.toml", "--run", "ls"])
            .expect_code(2)
            .expect_text("policy.toml:2:")
            .expect_text(&format!("limits.{name}: must be at least {minimum};"));
    }
}

#[test]
fn timeout_and_deadline_work_or_are_rejected_at_extremes() {
    let project = Project::new();
    let overflowing_sum = "18446744073709551615s 999999999ns 1ns";
    project.run(&["goal", "prune", "--older-than", overflowing_sum]).expect_code(2);
    for flag in ["--timeout", "--deadline"] {
        project.check(&[flag, "366d", "--run", "env true"]).expect_code(0);
        project.check(&[flag, "1ns", "--run", "sleep 5"]).expect_code(1);
        for value in ["367d", "1e-12", "1e400", overflowing_sum] {
            let run = project.check(&[flag, value, "--run", "ls"]);
            run.expect_code(2).expect_text("not a time limit");
        }
    }
}
