//! Seccomp filters for the system calls that bypass namespaces and Landlock.

#[cfg(test)]
mod tests;

use libc::{EACCES, ENOSYS, EPERM, c_long, sock_filter};

use crate::sys::broker::AttributeRequest;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;
/// x32 calls have x86-64's architecture, and this bit in their number.
const X32: u32 = 0x4000_0000;

/// `setxattrat`, `removexattrat` and `file_setattr`, for which programs have fallbacks.
const NEW_ATTRIBUTE_CALLS: [c_long; 3] = [463, 466, 469];
/// Requests that change an inode through a read-only descriptor: its generation (two spellings),
/// fs-verity, its encryption policy, and a Btrfs subvolume's flags.
const INODE_REQUESTS: [u32; 5] = [0x4008_7602, 0x4008_6604, 0x4080_6685, 0x800c_6613, 0x4008_941a];

/// A condition on the low 32 bits of an argument: its index, a mask, a value, and whether they match.
#[derive(Clone, Copy)]
struct Condition(u32, i32, i32, bool);

const fn is(argument: u32, value: i32) -> Condition {
    Condition(argument, !0, value, true)
}

const fn is_not(argument: u32, value: i32) -> Condition {
    Condition(argument, !0, value, false)
}

const fn has(argument: u32, flag: i32) -> Condition {
    Condition(argument, flag, flag, true)
}

const fn socket_type_is_not(kind: i32) -> Condition {
    Condition(1, 0xf, kind, false)
}

/// The sockets that a check may make where it shares the host's network.
#[derive(Clone, Copy)]
pub struct Sockets {
    pub unix: bool,
    pub tcp_connect: bool,
    pub all_network: bool,
}

/// `host_sockets` is `None` in namespaces, where a check has its own network stack. Otherwise the
/// broker, or [`build_fallback_filter`], must also confine the process.
pub fn build_jail_filter(host_sockets: Option<Sockets>) -> Vec<sock_filter> {
    let mut filter = Filter::default();
    // The filter cannot inspect these calls' arguments. Programs use older calls on `ENOSYS`.
    for call in [libc::SYS_clone3, libc::SYS_io_uring_setup] {
        filter.deny(call, &[], ENOSYS);
    }
    let denied_calls = [
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_bpf,
        libc::SYS_perf_event_open,
        libc::SYS_userfaultfd,
        libc::SYS_syslog,
    ];
    for call in denied_calls {
        filter.deny(call, &[], EPERM);
    }
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        filter.deny(call, &[has(0, libc::CLONE_NEWUSER)], EPERM);
    }
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        filter.deny(libc::SYS_ioctl, &[is(1, request as i32)], EPERM);
    }
    filter.deny(libc::SYS_socket, &[is(0, libc::AF_VSOCK)], EPERM);
    match host_sockets {
        // The same user may lower any process's limits, and so break jail init.
        None => filter.deny(libc::SYS_prlimit64, &[is(0, 1)], EPERM),
        Some(sockets) => {
            for call in NEW_ATTRIBUTE_CALLS {
                filter.deny(call, &[], ENOSYS);
            }
            for request in INODE_REQUESTS {
                filter.deny(libc::SYS_ioctl, &[is(1, request as i32)], EPERM);
            }
            if !sockets.all_network {
                filter.deny_fast_open();
            }
        }
    }
    filter.0.push(return_action(libc::SECCOMP_RET_ALLOW));
    filter.0
}

/// Replaces the broker where no listener is available. A process can reschedule only itself.
pub fn build_fallback_filter(metadata_calls: &[c_long], sockets: Sockets) -> Vec<sock_filter> {
    use libc::*;
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let mut filter = Filter::default();
    for call in metadata_calls {
        filter.deny(*call, &[], EACCES);
    }
    for request in AttributeRequest::ALL {
        filter.deny(SYS_ioctl, &[is(1, request.number as i32)], EACCES);
    }
    for call in [
        SYS_sched_setaffinity,
        SYS_sched_setparam,
        SYS_sched_setscheduler,
        SYS_sched_setattr,
        SYS_prlimit64,
    ] {
        filter.deny(call, &[is_not(0, 0)], EPERM);
    }
    for (call, kind) in
        [(SYS_setpriority, PRIO_PROCESS as i32), (SYS_ioprio_set, IOPRIO_WHO_PROCESS)]
    {
        filter.deny(call, &[is_not(0, kind)], EPERM);
        filter.deny(call, &[is_not(1, 0)], EPERM);
    }
    filter.restrict_sockets(Sockets { tcp_connect: false, ..sockets });
    filter.0.push(return_action(SECCOMP_RET_ALLOW));
    filter.0
}

/// Passes `calls` to a listener: `ioctl` only for the requests that set attributes, and
/// `rt_sigaction` only for SIGCHLD. It is stacked with another filter, whose denials take precedence.
pub fn build_notify_filter(calls: &[c_long]) -> Vec<sock_filter> {
    let mut filter = Filter::default();
    for call in calls {
        if *call == libc::SYS_ioctl {
            for request in AttributeRequest::ALL {
                let conditions = [is(1, request.number as i32)];
                filter.add_rule(*call, &conditions, libc::SECCOMP_RET_USER_NOTIF);
            }
        } else if *call == libc::SYS_rt_sigaction {
            filter.add_rule(*call, &[is(0, libc::SIGCHLD)], libc::SECCOMP_RET_USER_NOTIF);
        } else {
            filter.add_rule(*call, &[], libc::SECCOMP_RET_USER_NOTIF);
        }
    }
    filter.0.push(return_action(libc::SECCOMP_RET_ALLOW));
    filter.0
}

/// The calls that wasmtime, WASI, tokio and the C library make.
#[rustfmt::skip]
const WORKER_CALLS: &[c_long] = {
    use libc::*;
    &[
        SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_membarrier,
        SYS_memfd_create, SYS_clone, SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_sched_yield,
        SYS_sched_getaffinity, SYS_exit, SYS_exit_group, SYS_getpid, SYS_gettid, SYS_geteuid,
        SYS_getuid, SYS_getegid, SYS_getgid, SYS_prlimit64, SYS_uname, SYS_getrandom,
        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
        SYS_restart_syscall, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep,
        SYS_nanosleep, SYS_gettimeofday, SYS_ppoll, SYS_epoll_create1, SYS_epoll_ctl,
        SYS_epoll_pwait, SYS_eventfd2, SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write,
        SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_lseek, SYS_close, SYS_fcntl,
        SYS_ioctl, SYS_openat, SYS_openat2, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fstatfs,
        SYS_faccessat, SYS_faccessat2, SYS_getdents64, SYS_readlinkat, SYS_mkdirat, SYS_unlinkat,
        SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_ftruncate, SYS_fsync, SYS_fdatasync,
        SYS_utimensat, SYS_socket, SYS_socketpair, SYS_connect, SYS_bind, SYS_listen, SYS_accept4,
        SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendto,
        SYS_sendmsg, SYS_sendmmsg, SYS_recvfrom, SYS_recvmsg, SYS_fadvise64,
        #[cfg(not(target_arch = "riscv64"))] SYS_renameat,
        #[cfg(target_arch = "x86_64")] SYS_open,
        #[cfg(target_arch = "x86_64")] SYS_poll,
        #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
        // musl makes these where glibc makes `statx`.
        #[cfg(target_arch = "x86_64")] SYS_stat,
        #[cfg(target_arch = "x86_64")] SYS_lstat,
    ]
};

/// An allowlist: the process can start threads, but cannot start, signal or trace a process.
pub fn build_worker_filter(sockets: Sockets) -> Vec<sock_filter> {
    const F_SETOWN_EX: i32 = 15;
    let mut filter = Filter::default();
    filter.deny(libc::SYS_clone, &[Condition(0, libc::CLONE_THREAD, 0, true)], EPERM);
    let other_requests = [libc::FIONBIO, libc::FIONREAD].map(|request| is_not(1, request as i32));
    filter.deny(libc::SYS_ioctl, &other_requests, EPERM);
    // These choose a process to receive SIGIO.
    for command in [libc::F_SETOWN, F_SETOWN_EX] {
        filter.deny(libc::SYS_fcntl, &[is(1, command)], EPERM);
    }
    filter.deny(libc::SYS_prlimit64, &[is_not(0, 0)], EPERM);
    filter.deny(libc::SYS_socket, &[is(0, libc::AF_VSOCK)], EPERM);
    filter.restrict_sockets(sockets);
    for call in WORKER_CALLS {
        filter.0.extend([
            jump(libc::BPF_JEQ, *call as u32, 0, 1),
            return_action(libc::SECCOMP_RET_ALLOW),
        ]);
    }
    // Libraries fall back to an older call on this errno.
    filter.0.push(return_action(libc::SECCOMP_RET_ERRNO | ENOSYS as u32));
    filter.0
}

struct Filter(Vec<sock_filter>);

impl Default for Filter {
    fn default() -> Self {
        let return_enosys = return_action(libc::SECCOMP_RET_ERRNO | ENOSYS as u32);
        Self(vec![
            load(4),
            jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
            return_enosys,
            load(0),
            jump(libc::BPF_JGE, X32, 0, 1),
            return_enosys,
        ])
    }
}

impl Filter {
    fn restrict_sockets(&mut self, sockets: Sockets) {
        use libc::{AF_INET, AF_INET6, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM, SYS_socket};
        if !sockets.unix {
            self.deny(SYS_socket, &[is(0, AF_UNIX)], EACCES);
            // One of a datagram pair can still send to any path.
            self.deny(
                libc::SYS_socketpair,
                &[socket_type_is_not(SOCK_STREAM), socket_type_is_not(SOCK_SEQPACKET)],
                EACCES,
            );
        }
        let remote = is_not(0, AF_UNIX);
        match (sockets.all_network, sockets.tcp_connect) {
            (true, _) => {}
            (false, false) => self.deny(SYS_socket, &[remote], EACCES),
            // Landlock's port rules see plain TCP's `connect` and `bind`, and nothing else.
            (false, true) => {
                self.deny(SYS_socket, &[remote, is_not(0, AF_INET), is_not(0, AF_INET6)], EACCES);
                self.deny(SYS_socket, &[remote, socket_type_is_not(SOCK_STREAM)], EACCES);
                self.deny(
                    SYS_socket,
                    &[remote, is_not(2, 0), is_not(2, libc::IPPROTO_TCP)],
                    EACCES,
                );
                self.deny(libc::SYS_listen, &[], EACCES);
                self.deny_fast_open();
            }
        }
    }

    /// TCP Fast Open connects without `connect`.
    fn deny_fast_open(&mut self) {
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.deny(call, &[has(flags, libc::MSG_FASTOPEN)], EACCES);
        }
    }

    fn deny(&mut self, call: c_long, conditions: &[Condition], errno: i32) {
        self.add_rule(call, conditions, libc::SECCOMP_RET_ERRNO | errno as u32);
    }

    /// Returns `action` for `call` when all of `conditions` match. The call's number is loaded before
    /// and after.
    fn add_rule(&mut self, call: c_long, conditions: &[Condition], action: u32) {
        const CONDITION_LENGTH: usize = 3;
        let to_end = |remaining_count: usize| (remaining_count * CONDITION_LENGTH + 1) as u8;
        self.0.push(jump(libc::BPF_JEQ, call as u32, 0, to_end(conditions.len()) + 1));
        for (index, Condition(argument, mask, value, must_match)) in
            conditions.iter().copied().enumerate()
        {
            let skip = to_end(conditions.len() - index - 1);
            let (on_match, otherwise) = if must_match { (0, skip) } else { (skip, 0) };
            let masked = statement(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask as u32);
            self.0.extend([
                load(16 + 8 * argument),
                masked,
                jump(libc::BPF_JEQ, value as u32, on_match, otherwise),
            ]);
        }
        self.0.extend([return_action(action), load(0)]);
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Loads a word of `seccomp_data`: the number is at 0, the architecture at 4, arguments from 16.
fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn return_action(action: u32) -> sock_filter {
    statement(libc::BPF_RET | libc::BPF_K, action)
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(libc::BPF_JMP | comparison | libc::BPF_K, k) }
}
