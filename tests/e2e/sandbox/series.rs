//! The jobs of a batch start from one template, and nothing passes from one to the next.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Machine, PYTHON, SandboxFixture};
use crate::support::{Project, RunExt, has_tools};

/// Prints what a job finds, and fails if a name or a port is taken.
const INSPECTOR: &str = r#"
import glob, os, socket
for directory in '.', '/tmp', '/var/tmp', '/dev', '/dev/shm', '/dev/pts', '/sys', os.environ['HOME']:
    print(directory, sorted(os.listdir(directory)), oct(os.stat(directory).st_mode))
print(os.listxattr('.'), glob.glob('/proc/[0-9]*'), os.nice(0), os.sched_getaffinity(0))
for table in glob.glob('/proc/sysvipc/*') + ['/proc/net/tcp', '/proc/net/unix']:
    print(open(table).read())
socket.socket().bind(('127.0.0.1', 4567))
socket.socket(socket.AF_UNIX).bind('\0canary')
"#;

/// Each leaves one kind of state, so that no other kind causes its namespace to be replaced.
const WRITERS: [&str; 6] = [
    "for directory in '.', '/tmp', '/var/tmp', '/dev/shm', os.environ['HOME']:
    open(directory + '/canary', 'w'); os.chmod(directory, 0o711)
os.setxattr('.', 'user.canary', b'1')
os.system('touch /dev/canary /sys/canary; chmod 711 /dev /sys')",
    "server = socket.create_server(('127.0.0.1', 4567))
client = socket.create_connection(('127.0.0.1', 4567))
server.accept()[0].close()",
    "server = socket.socket(socket.AF_UNIX); server.bind('\\0canary')
left, right = socket.socketpair()
socket.send_fds(left, [b'1'], [server.fileno(), left.fileno(), right.fileno()])",
    "os.openpty(); assert os.system('setsid sleep 20 &') == 0",
    "assert os.system('ipcmk -M 4096 && ipcmk -Q && ipcmk -S 1') == 0",
    "os.system('renice -n 7 -p 1; taskset -p 1 1; kill -KILL 1')",
];

fn format_job(workspace: &str, command: &str) -> String {
    let criteria = json!({"check": [{"run": command}]});
    format!("{}\n", json!({"id": 0, "workspace": workspace, "criteria": criteria}))
}

#[test]
fn job_finds_no_file_socket_port_process_or_ipc_object_of_an_earlier_job() {
    if !has_tools(&[PYTHON, "ipcmk", "taskset"]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(&[Machine::Native]) {
        fixture.write("inspector.py", INSPECTOR);
        let inspection = format_job(".", &format!("{PYTHON} -S inspector.py"));
        let mut jobs = inspection.clone();
        for (index, writer) in WRITERS.iter().enumerate() {
            fixture.write(format!("{index}.py"), format!("import os, socket\n{writer}\n"));
            jobs += &(format_job(".", &format!("{PYTHON} -S {index}.py")) + &inspection);
        }
        let mut batch = fixture.donegate(&["batch", "--jobs", "1"]);
        let run = batch.env("DONEGATE_LOG", "debug").run_with_input(jobs).expect_code(0);
        let reports = run.json_lines();
        assert_eq!(reports.len(), 2 * WRITERS.len() + 1);
        for (index, report) in reports.iter().enumerate() {
            assert_eq!(report["verdict"], "complete", "{report}");
            if index % 2 == 0 {
                assert_eq!(report["checks"][0]["stdout"], reports[0]["checks"][0]["stdout"]);
            }
        }
        let is_template_start = |line: &&str| line.contains("started a helper role=jail-template");
        let template_count = run.stderr.lines().filter(is_template_start).count();
        assert!((1..=WRITERS.len()).contains(&template_count), "{}", run.stderr);
    }
}

/// Returns a batch in a new mount namespace, where `/opt` is the project's `../opt`.
fn create_batch_with_private_opt() -> Option<(Project, Command)> {
    if !rustix::process::geteuid().is_root() {
        crate::support::ignore_test("the test requires uid 0");
        return None;
    }
    let project = Project::new();
    project.write("../opt/README", "");
    let script = r#"mount --bind ../opt /opt && exec "$0" batch --jobs 1"#;
    let mut command = project.command("unshare");
    command.args(["--mount", "sh", "-c", script]).arg(project.binary());
    Some((project, command))
}

#[test]
fn job_sees_the_mounts_and_system_files_that_preceded_its_line() {
    let Some((project, mut command)) = create_batch_with_private_opt() else { return };
    project.write("volume/hidden", "").write("mounted/file", "");
    let mut batch =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut reports = BufReader::new(batch.stdout.take().unwrap()).lines();
    let mut evaluate = |command: &str| {
        let mut input = batch.stdin.as_ref().unwrap();
        input.write_all(format_job("volume", command).as_bytes()).unwrap();
        serde_json::from_str::<Value>(&reports.next().unwrap().unwrap()).unwrap()["verdict"].clone()
    };
    assert_eq!(evaluate("! /bin/ls /opt/tool && /bin/ls hidden"), "complete");
    project.write("../opt/tool", "");
    let (source, target) = (project.path("mounted"), project.path("volume"));
    let mut mount = project.command("nsenter");
    mount.args(["--mount", "--target", &batch.id().to_string(), "mount", "--bind"]);
    mount.args([source, target]).run().expect_code(0);
    assert_eq!(evaluate("/bin/ls /opt/tool file"), "complete");
    assert!(batch.wait().unwrap().success());
}

#[test]
fn job_sees_what_an_earlier_job_wrote_to_a_system_directory() {
    let Some((project, mut batch)) = create_batch_with_private_opt() else { return };
    project.write("../opt/output/README", "");
    project.write("../writer/README", "");
    let mut allow = project.command("unshare");
    let script = r#"mount --bind ../opt /opt && "$0" -C ../writer allow --allow-write /opt/output"#;
    allow.args(["--mount", "sh", "-c", script]).arg(project.binary()).run().expect_code(0);
    let writer = format_job("../writer", "touch /opt/output/new");
    let [before, after] = ["! /bin/ls", "/bin/ls"].map(|it| format!("{it} /opt/output/new"));
    let jobs = [format_job(".", &before), writer, format_job(".", &after)].concat();
    batch.run_with_input(jobs).expect_code(0).expect_text("3 complete");
}
