//! Interprets the filters' BPF, so that every jump offset is tested on any kernel.

use libc::*;

use super::*;

const NO_SOCKETS: Sockets = Sockets { unix: false, tcp_connect: false, all_network: false };
const TCP_ONLY: Sockets = Sockets { tcp_connect: true, ..NO_SOCKETS };
const ALL_NETWORK: Sockets = Sockets { all_network: true, ..NO_SOCKETS };
const ALLOWED: Option<i32> = None;

/// Returns the errno with which `program` fails the call, or `None` if it allows the call.
fn interpret_filter(
    program: &[sock_filter],
    architecture: u32,
    call: c_long,
    arguments: &[i32],
) -> Option<i32> {
    // The words of `seccomp_data`. The arguments' high halves must not affect the result.
    let mut words = [u32::MAX; 16];
    (words[0], words[1]) = (call as u32, architecture);
    for index in 0..6 {
        words[4 + 2 * index] = arguments.get(index).map_or(0, |argument| *argument as u32);
    }
    let mut accumulator = 0;
    let mut counter = 0;
    loop {
        let sock_filter { code, jt, jf, k } = program[counter];
        let get_offset = |condition| usize::from(if condition { jt } else { jf });
        counter += 1;
        match u32::from(code) {
            code if code == BPF_LD | BPF_W | BPF_ABS => accumulator = words[k as usize / 4],
            code if code == BPF_ALU | BPF_AND | BPF_K => accumulator &= k,
            code if code == BPF_JMP | BPF_JEQ | BPF_K => counter += get_offset(accumulator == k),
            code if code == BPF_JMP | BPF_JGE | BPF_K => counter += get_offset(accumulator >= k),
            BPF_RET if k == SECCOMP_RET_ALLOW => return None,
            BPF_RET if k & SECCOMP_RET_ACTION_FULL == SECCOMP_RET_ERRNO => {
                return Some((k & SECCOMP_RET_DATA) as i32);
            }
            code => panic!("unexpected opcode {code:#x} with operand {k:#x}"),
        }
    }
}

#[track_caller]
fn assert_results(program: &[sock_filter], cases: &[(c_long, &[i32], Option<i32>)]) {
    for (call, arguments, expected) in cases {
        let actual = interpret_filter(program, ARCHITECTURE, *call, arguments);
        assert_eq!(actual, *expected, "system call {call} with arguments {arguments:?}");
    }
}

#[test]
fn every_filter_with_foreign_abi_returns_enosys() {
    const I386: u32 = 0x4000_0003;
    for program in [
        build_jail_filter(None),
        build_jail_filter(Some(TCP_ONLY)),
        build_worker_filter(ALL_NETWORK),
    ] {
        assert_eq!(interpret_filter(&program, I386, SYS_read, &[]), Some(ENOSYS));
        let x32_read = SYS_read | X32 as c_long;
        assert_results(&program, &[(x32_read, &[], Some(ENOSYS)), (SYS_read, &[], ALLOWED)]);
    }
}

#[test]
fn jail_filter_in_namespaces_denies_only_calls_that_bypass_them() {
    assert_results(
        &build_jail_filter(None),
        &[
            (SYS_clone3, &[], Some(ENOSYS)),
            (SYS_io_uring_setup, &[], Some(ENOSYS)),
            (SYS_keyctl, &[], Some(EPERM)),
            (SYS_bpf, &[], Some(EPERM)),
            (SYS_clone, &[CLONE_NEWUSER | SIGCHLD], Some(EPERM)),
            (SYS_clone, &[SIGCHLD], ALLOWED),
            (SYS_unshare, &[CLONE_NEWUSER | CLONE_NEWNS], Some(EPERM)),
            (SYS_ioctl, &[0, TIOCSTI as i32], Some(EPERM)),
            (SYS_ioctl, &[0, FIONREAD as i32], ALLOWED),
            (SYS_socket, &[AF_VSOCK], Some(EPERM)),
            (SYS_socket, &[AF_UNIX], ALLOWED),
            (SYS_prlimit64, &[1], Some(EPERM)),
            (SYS_prlimit64, &[2], ALLOWED),
            (SYS_execve, &[], ALLOWED),
        ],
    );
}

#[test]
fn fallback_and_worker_filters_allow_only_granted_sockets() {
    for program in [build_fallback_filter(&[], TCP_ONLY), build_worker_filter(NO_SOCKETS)] {
        assert_results(
            &program,
            &[
                (SYS_socket, &[AF_INET, SOCK_STREAM], Some(EACCES)),
                (SYS_socket, &[AF_UNIX, SOCK_STREAM], Some(EACCES)),
                (SYS_socketpair, &[AF_UNIX, SOCK_DGRAM], Some(EACCES)),
                (SYS_socketpair, &[AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC], ALLOWED),
                (SYS_prlimit64, &[2], Some(EPERM)),
                (SYS_prlimit64, &[0], ALLOWED),
            ],
        );
    }
    assert_results(
        &build_worker_filter(TCP_ONLY),
        &[
            (SYS_socket, &[AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP], ALLOWED),
            (SYS_socket, &[AF_INET, SOCK_STREAM, IPPROTO_MPTCP], Some(EACCES)),
            (SYS_socket, &[AF_INET, SOCK_DGRAM], Some(EACCES)),
            (SYS_socket, &[AF_PACKET, SOCK_STREAM], Some(EACCES)),
            (SYS_listen, &[], Some(EACCES)),
            (SYS_sendmsg, &[3, 0, MSG_FASTOPEN], Some(EACCES)),
            (SYS_sendmsg, &[3, 0, MSG_NOSIGNAL], ALLOWED),
        ],
    );
    for program in [build_jail_filter(Some(ALL_NETWORK)), build_worker_filter(ALL_NETWORK)] {
        assert_results(
            &program,
            &[
                (SYS_socket, &[AF_INET, SOCK_DGRAM], ALLOWED),
                (SYS_socket, &[AF_VSOCK, SOCK_STREAM], Some(EPERM)),
            ],
        );
    }
}

#[test]
fn worker_filter_with_call_outside_its_allowlist_denies_it() {
    let program = build_worker_filter(ALL_NETWORK);
    let denied_calls =
        [SYS_execve, SYS_execveat, SYS_kill, SYS_tgkill, SYS_ptrace, SYS_fchmodat, SYS_mount, 999];
    for call in denied_calls {
        assert_results(&program, &[(call, &[], Some(ENOSYS))]);
    }
    assert_results(
        &program,
        &[
            (SYS_clone, &[SIGCHLD], Some(EPERM)),
            (SYS_clone, &[CLONE_THREAD | CLONE_VM | CLONE_SIGHAND], ALLOWED),
            (SYS_ioctl, &[3, TIOCSTI as i32], Some(EPERM)),
            (SYS_ioctl, &[3, FIONBIO as i32], ALLOWED),
            (SYS_fcntl, &[3, F_SETOWN], Some(EPERM)),
            (SYS_fcntl, &[3, F_GETFL], ALLOWED),
            (SYS_openat2, &[], ALLOWED),
        ],
    );
}
