//! What jail init's broker adds to the `landlock` tier, under Docker's default restrictions.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use super::{Machine, PYTHON, SandboxFixture, create_unique_sleep_command};
use crate::support::{Project, Run, has_tools, ignore_test};

const PRELUDE: &str = r#"
import ctypes, errno, fcntl, os, socket, struct, subprocess, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def expect_error(code, function, *arguments, **options):
    try: function(*arguments, **options)
    except OSError as error: assert error.errno == code, (function, arguments, error)
    else: raise AssertionError(f'{function} succeeded with {arguments}')
"#;

fn create_fixtures() -> impl Iterator<Item = SandboxFixture> {
    SandboxFixture::for_machines(&[Machine::Docker]).filter(|_| has_tools(&[PYTHON]))
}

/// Writes `program`, and returns the command that runs it.
fn write_program(project: &Project, program: &str, arguments: &str) -> String {
    project.write("program.py", format!("{PRELUDE}{program}"));
    format!("{PYTHON} program.py {arguments}")
}

fn run_program(fixture: &SandboxFixture, flags: &[&str], program: &str, arguments: &str) -> Run {
    let flags = [flags, &["--timeout", "60s"]].concat();
    fixture.exec(&flags, &write_program(fixture, program, arguments))
}

/// Every change to a file's metadata updates this time.
fn get_change_time(path: &Path) -> (i64, i64) {
    path.metadata().map(|metadata| (metadata.ctime(), metadata.ctime_nsec())).unwrap()
}

#[test]
fn metadata_change_requires_a_writable_path() {
    let program = r#"
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40
path, expected = sys.argv[1:]
descriptor = os.open(path, os.O_RDONLY)
directory = os.open(os.path.dirname(path), os.O_PATH)
os.symlink(path, 'link')
for target in path, descriptor, 'link', f'/proc/self/fd/{descriptor}', f'/dev/fd/{directory}/canary':
    for function, *arguments in [(os.chmod, 0o604), (os.chown, -1, os.getgid()), (os.utime,), (os.utime, (5, 7)),
                                 (os.setxattr, 'user.name', b'value'), (os.removexattr, 'user.name')]:
        if expected == 'denied': expect_error(errno.EACCES, function, target, *arguments)
        else: function(target, *arguments)
read_flags = lambda: struct.unpack('i', fcntl.ioctl(descriptor, GET_FLAGS, bytes(4)))[0]
arguments = descriptor, SET_FLAGS, struct.pack('i', read_flags() | NO_DUMP)
os.utime('link', (1, 3), follow_symlinks=False)
assert os.lstat('link').st_mtime == 3
os.remove('link')
if expected == 'denied':
    expect_error(errno.EACCES, fcntl.ioctl, *arguments)
    expect_error(errno.EACCES, os.chmod, 'canary', 0o604, dir_fd=directory)
    expect_error(errno.EXDEV, os.link, path, 'link')
else:
    fcntl.ioctl(*arguments)
    assert (os.stat(path).st_mode & 0o777, os.stat(path).st_mtime, read_flags() & NO_DUMP) == (0o604, 7, NO_DUMP)
"#;
    for fixture in create_fixtures() {
        let canaries = [fixture.path("canary"), fixture.base.join("outside/canary")];
        let change_times =
            canaries.each_ref().map(|path| (fixture.write(path, ""), get_change_time(path)).1);
        let outside = canaries[1].parent().unwrap().to_str().unwrap();
        for path in &canaries {
            let arguments = format!("{} denied", path.display());
            run_program(&fixture, &["--allow-read", outside], program, &arguments).expect_code(0);
        }
        run_program(&fixture, &[], program, "$PWD/canary allowed").expect_code(0);
        assert_eq!(canaries.each_ref().map(|path| get_change_time(path)), change_times);

        let arguments = format!("{outside}/canary allowed");
        run_program(&fixture, &["--allow-write", outside], program, &arguments).expect_code(0);
        assert_eq!(canaries[1].metadata().unwrap().mtime(), 7);
    }
}

#[test]
fn path_that_another_thread_rewrites_cannot_redirect_chmod() {
    let program = r#"
open('own', 'w').close()
buffer = ctypes.create_string_buffer(4096)
def rewrite_path():
    while True:
        for path in b'own\0', sys.argv[1].encode() + b'\0': libc.memcpy(buffer, path, len(path))
threading.Thread(target=rewrite_path, daemon=True).start()
for _ in range(2000): libc.chmod(buffer, 0o666)
"#;
    for fixture in create_fixtures() {
        let canary = fixture.home.join("canary");
        fixture.write(&canary, "");
        let change_time = get_change_time(&canary);
        run_program(&fixture, &[], program, canary.to_str().unwrap()).expect_code(0);
        assert_eq!(get_change_time(&canary), change_time);
    }
}

#[test]
fn only_own_processes_can_be_rescheduled_or_inspected() {
    let program = r#"
host_process, child = int(sys.argv[1]), subprocess.Popen(['sleep', '50'], start_new_session=True).pid
processor = min(os.sched_getaffinity(0))
for change in [lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 18), lambda pid: os.setpriority(os.PRIO_PGRP, pid, 19),
               lambda pid: os.sched_setaffinity(pid, {processor}), lambda pid: os.sched_setparam(pid, os.sched_param(0)),
               lambda pid: os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))]:
    expect_error(errno.ESRCH, change, host_process)
    change(child)
    change(0)
for pid in child, 0:
    assert (os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid), os.sched_getscheduler(pid)) == (19, {processor}, os.SCHED_BATCH)
assert subprocess.call(['ionice', '-c3', '-p', str(host_process)]) and not subprocess.call(['ionice', '-c3', 'true'])
assert open(f'/proc/{child}/cmdline').read().startswith('sleep')
assert int(open('/proc/self/stat').read().split()[0]) == os.getpid()
with open('/proc/self/comm', 'w') as name: name.write('renamed')
assert open('/proc/self/comm').read() == 'renamed\n'
assert all(open(path).read() for path in ['/proc/cpuinfo', '/proc/mounts', '/proc/thread-self/status'])
os.symlink(f'/proc/{host_process}', 'link')
os.system(f'cat link/cmdline /proc/*/cmdline /proc/*/task/*/cmdline /proc/self/../{host_process}/cmdline '
          f'/proc/sys/../{host_process}/cmdline /proc/self/root/proc/{host_process}/cmdline; cd link && cat cmdline')
"#;
    for fixture in create_fixtures() {
        let sleep_command = create_unique_sleep_command();
        let duration = sleep_command.split_once(' ').unwrap().1;
        // The kernel itself protects a process that has more capabilities than the caller.
        let spawn_canary = || fixture.command("sleep").arg(duration).spawn().unwrap();
        let mut canary = fixture.machine.run_filtered(spawn_canary);
        let run = run_program(&fixture, &[], program, &canary.id().to_string());
        let unconfined_run = fixture.exec(
            &["--sandbox", "none"],
            &format!("renice -n 19 -p {0} && cat /proc/{0}/cmdline", canary.id()),
        );
        canary.kill().and_then(|()| canary.wait()).unwrap();
        run.expect_code(0).expect_text("program.py").expect_no_text(duration);
        unconfined_run.expect_code(0).expect_text(duration);
    }
}

#[test]
fn root_only_proc_and_sys_files_are_unreadable() {
    let program = r#"
assert open('/sys/devices/system/cpu/online').read() and open('/proc/sys/kernel/ostype').read()
for root in '/proc/sys/kernel', '/proc/net/', '/sys/devices/system':
    for directory, _, names in os.walk(root):
        for path in [os.path.join(directory, name) for name in names]:
            if not os.stat(path).st_mode & 0o004: expect_error(errno.EACCES, os.open, path, os.O_RDONLY)
"#;
    for fixture in create_fixtures() {
        run_program(&fixture, &[], program, "").expect_code(0);
    }
}

#[test]
fn connection_reaches_only_own_servers() {
    let program = r#"
host_port, host_name = int(sys.argv[1]), '\0' + sys.argv[2]
for family, local, remote in [(socket.AF_INET, '127.0.0.1', '127.0.0.1'), (socket.AF_INET, '', '0.0.0.0'),
                              (socket.AF_INET6, '::', '127.0.0.1'), (socket.AF_INET6, '::1', '::1')]:
    server = socket.create_server((local, 0), family=family, dualstack_ipv6=local == '::')
    address = remote, server.getsockname()[1]
    with socket.create_connection(address) as client: client.send(b'data')
    assert server.accept()[0].makefile().read() == 'data'
    socket.create_connection(address, timeout=50).close()
    server.close()
    expect_error(errno.ECONNREFUSED, socket.create_connection, address)
for address in host_name + '-own', os.environ['TMPDIR'] + '/socket':
    server = socket.create_server(address, family=socket.AF_UNIX)
    socket.socket(socket.AF_UNIX).connect(address)
expect_error(errno.ECONNREFUSED, socket.socket(socket.AF_UNIX).connect, host_name)
for host in '127.0.0.1', '0.0.0.0', '::ffff:127.0.0.1':
    expect_error(errno.ECONNREFUSED, socket.create_connection, (host, host_port))
expect_error(errno.EADDRINUSE, socket.create_server, ('127.0.0.2', host_port), reuse_port=True)
expect_error(errno.EACCES, socket.socket().sendto, b'data', socket.MSG_FASTOPEN, ('127.0.0.1', host_port))
"#;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("donegate-test-{}", fastrand::u64(..));
    let _unix_server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
    let port = server.local_addr().unwrap().port();
    for fixture in create_fixtures() {
        run_program(&fixture, &[], program, &format!("{port} {name}"))
            .expect_code(0)
            .expect_text(&format!("port {port} is in use"));
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn closed_socket_releases_its_port_and_descriptor() {
    let program = r#"
for _ in range(1000): socket.socket().close()
with socket.socket() as probe:
    probe.bind(('127.0.0.1', 0))
    address = probe.getsockname()
for _ in range(2): socket.create_server(address).close()
server = socket.create_server(address, backlog=0)
clients = [threading.Thread(target=socket.create_connection, args=[address]) for _ in range(2)]
for client in clients: client.start()
for client in clients:
    os.utime('program.py')
    server.accept()
"#;
    for fixture in create_fixtures() {
        fixture.write("../policy.toml", "[limits]\nopen_files = 256");
        run_program(&fixture, &["--policy", "../policy.toml"], program, "").expect_code(0);
    }
}

/// In a network namespace of the test's own, where `lo` has a second address.
#[test]
fn granted_port_is_reachable_only_on_the_loopback() {
    let program = r#"
SET_FLAGS, SET_ADDRESS, OTHER_HOST = 0x8914, 0x8916, '192.0.2.1'
control = socket.socket()
fcntl.ioctl(control, SET_FLAGS, struct.pack('16sH22x', b'lo', 1))
fcntl.ioctl(control, SET_ADDRESS, struct.pack('16sHH4s16x', b'lo:1', socket.AF_INET, 0, socket.inet_aton(OTHER_HOST)))
server = socket.create_server(('', 5432))
def connect(host, *flags):
    return subprocess.call([sys.argv[1], 'exec', '--sandbox', 'landlock', *flags, f': < /dev/tcp/{host}/5432'])
assert connect('127.0.0.1', '--allow-port', '5432') == 0
assert connect(OTHER_HOST, '--allow-port', '5432') == 1
assert connect(OTHER_HOST, '--allow-net') == 0
"#;
    if !rustix::process::geteuid().is_root() {
        return ignore_test("the test requires uid 0");
    }
    if Machine::Docker.can_emulate() && has_tools(&[PYTHON]) {
        let project = Project::new();
        let command = write_program(&project, program, "$DONEGATE");
        project.sh(&format!("unshare --net {command}")).expect_code(0);
    }
}

#[test]
fn shared_memory_and_terminals_are_private() {
    let program = r#"
from multiprocessing import shared_memory
host_memory, host_terminal = sys.argv[1:]
expect_error(errno.ENOENT, os.open, host_memory, os.O_NOFOLLOW)
expect_error(errno.EACCES, os.open, host_terminal, os.O_RDWR | os.O_NOCTTY)
memory = shared_memory.SharedMemory(os.path.basename(host_memory), create=True, size=1)
memory.buf[0] = 7
second_mapping = shared_memory.SharedMemory(memory.name)
assert second_mapping.buf[0] == 7
memory.unlink()
assert libc.tmpfile()
os.fchmod(os.open(host_memory, os.O_CREAT | os.O_NOFOLLOW), 0o640)
os.chmod(os.ttyname(os.openpty()[1]), 0o600)
expect_error(errno.EACCES, os.chmod, host_terminal, 0o600)
"#;
    for fixture in create_fixtures() {
        let memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        fs::write(&memory, "CANARY_DATA").unwrap();
        let master =
            rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY)
                .unwrap();
        rustix::pty::unlockpt(&master).unwrap();
        let terminal = rustix::pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        for path in [memory.path(), terminal.as_ref()] {
            fixture.chown_to_user(path);
        }
        let arguments = format!("{} {terminal}", memory.path().display());
        run_program(&fixture, &[], program, &arguments).expect_code(0).expect_no_text("landlock");
        assert_eq!(fs::read_to_string(&memory).unwrap(), "CANARY_DATA");
    }
}

#[test]
fn pass_after_a_refusal_by_the_tier_has_a_warning() {
    for fixture in create_fixtures() {
        let path = format!("/tmp/donegate-test-{}", fastrand::u64(..));
        for (statement, expected) in [
            ("socket.socket(type=socket.SOCK_DGRAM)", "UDP"),
            (&format!("open('{path}', 'w')"), &path),
            (&format!("os.mkdir('{path}')"), &path),
            (&format!("open('{}/program.py', 'a')", fixture.root.display()), "program.py"),
            ("os.stat(open('/dev/shm/donegate-test', 'w').name)", "/dev/shm/donegate-test"),
            ("libc.prctl(4, 0); os.chmod('program.py', 0o600)", "not dumpable"),
        ] {
            let program = format!("try: {statement}\nexcept OSError: print('skipped')");
            let run = fixture.check(&["--run", &write_program(&fixture, &program, "")]);
            let report = run.expect_code(0).json();
            let warning = &report["warnings"][0];
            assert_eq!(warning["code"], "sandbox_tier", "{report}");
            let message = warning["message"].as_str().unwrap();
            assert!(message.contains("landlock") && message.contains(expected), "{report}");
        }
        fixture.check(&["--run", "mkdir -p $TMPDIR/a && mktemp"]).expect_no_text("sandbox_tier");
    }
}

#[test]
fn jail_without_a_listener_denies_brokered_calls() {
    let program = r#"
expect_error(errno.EACCES, os.chmod, sys.argv[1], 0o666)
expect_error(errno.EACCES, os.utime, sys.argv[1])
expect_error(errno.EACCES, socket.socket)
expect_error(errno.EPERM, os.setpriority, os.PRIO_PROCESS, os.getppid(), 19)
expect_error(errno.EACCES, open, f'/proc/{os.getppid()}/cmdline')
os.nice(1)
"#;
    for fixture in SandboxFixture::for_machines(&[Machine::NoListener]) {
        let canary = fixture.home.join("canary");
        fixture.write(&canary, "");
        if has_tools(&[PYTHON]) {
            run_program(&fixture, &[], program, canary.to_str().unwrap())
                .expect_code(0)
                .expect_text("no seccomp listener");
        }
    }
}

#[test]
fn path_too_long_for_a_unix_socket_is_reported() {
    for fixture in create_fixtures() {
        let short_state = tempfile::tempdir_in("/tmp").unwrap();
        fixture.chown_to_user(short_state.path());
        std::os::unix::fs::symlink(fixture.state.join("code"), short_state.path().join("code"))
            .unwrap();
        let long_name = "long".repeat(16);
        fixture.write(format!("{long_name}/file"), "");
        for (state, expected) in [
            (&*fixture.state.join(&long_name), "TMPDIR has"),
            (short_state.path(), "workspace path has"),
        ] {
            let mut command = fixture.donegate(&["check", "--run", "mktemp", "-C", &long_name]);
            fixture
                .machine
                .run(command.env("DONEGATE_HOME", state))
                .expect_code(0)
                .expect_text(expected);
        }
    }
}

#[test]
fn copy_preserves_hard_links() {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        fixture.sh("echo first > a && mkdir sub && ln a sub/b && ln a ../outside").expect_code(0);
        let script = "echo second >> a && cmp a sub/b && ln a c && test c -ef sub/b";
        fixture.exec(&["--scratch", "copy"], script).expect_code(0);
        assert_eq!(fixture.read("../outside"), "first\n");
    }
}

#[test]
fn lock_file_of_uv_or_pnpm_disables_its_sync_and_is_reported() {
    for fixture in create_fixtures() {
        let arguments = ["--run", "printenv UV_NO_SYNC pnpm_config_verify_deps_before_run"];
        fixture.check(&arguments).expect_code(1);
        fixture.write("uv.lock", "").write("pnpm-lock.yaml", "");
        fixture
            .check(&arguments)
            .expect_code(0)
            .expect_text("uv does not")
            .expect_text("pnpm does");
        fixture.check(&[&arguments[..], &["--allow-net"]].concat()).expect_code(1);
    }
}
