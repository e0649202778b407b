//! The restrictions of a Docker container with default options.

use std::collections::BTreeMap;

use rustix::thread::CapabilitySet;
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

/// The calls that the default profile of `moby/profiles` omits, or allows only with a capability
/// that a container lacks.
#[rustfmt::skip]
const DENIED_CALLS: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_acct, SYS_add_key, SYS_bpf, SYS_clock_settime, SYS_delete_module, SYS_fanotify_init,
        SYS_finit_module, SYS_fsconfig, SYS_fsmount, SYS_fsopen, SYS_fspick, SYS_get_mempolicy,
        SYS_init_module, SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup, SYS_kcmp,
        SYS_kexec_load, SYS_keyctl, SYS_mbind, SYS_migrate_pages, SYS_mount, SYS_mount_setattr,
        SYS_move_mount, SYS_move_pages, SYS_open_by_handle_at, SYS_open_tree, SYS_perf_event_open,
        SYS_pidfd_getfd, SYS_pivot_root, SYS_process_madvise, SYS_quotactl, SYS_quotactl_fd,
        SYS_reboot, SYS_request_key, SYS_set_mempolicy, SYS_set_mempolicy_home_node,
        SYS_setdomainname, SYS_sethostname, SYS_setns, SYS_settimeofday, SYS_swapoff, SYS_swapon,
        SYS_syslog, SYS_umount2, SYS_unshare, SYS_userfaultfd, SYS_vhangup,
    ]
};

const NAMESPACE_FLAGS: [i32; 7] = {
    use libc::*;
    [
        CLONE_NEWNS,
        CLONE_NEWCGROUP,
        CLONE_NEWUTS,
        CLONE_NEWIPC,
        CLONE_NEWUSER,
        CLONE_NEWPID,
        CLONE_NEWNET,
    ]
};

const CAPABILITIES: [CapabilitySet; 14] = [
    CapabilitySet::AUDIT_WRITE,
    CapabilitySet::CHOWN,
    CapabilitySet::DAC_OVERRIDE,
    CapabilitySet::FOWNER,
    CapabilitySet::FSETID,
    CapabilitySet::KILL,
    CapabilitySet::MKNOD,
    CapabilitySet::NET_BIND_SERVICE,
    CapabilitySet::NET_RAW,
    CapabilitySet::SETFCAP,
    CapabilitySet::SETGID,
    CapabilitySet::SETPCAP,
    CapabilitySet::SETUID,
    CapabilitySet::SYS_CHROOT,
];

/// Matches `clone` with any of `flags`.
pub fn match_clone_flags(flags: &[i32]) -> (i64, Vec<SeccompRule>) {
    let create_rule = |flag: &i32| {
        let flag = *flag as u64;
        let condition =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
        SeccompRule::new(vec![condition.unwrap()]).unwrap()
    };
    (libc::SYS_clone, flags.iter().map(create_rule).collect())
}

/// Restricts the programs that the calling thread starts.
pub fn restrict_thread() {
    if rustix::process::geteuid().is_root() {
        for (_, capability) in CapabilitySet::all().iter_names() {
            if !CAPABILITIES.contains(&capability) {
                rustix::thread::remove_capability_from_bounding_set(capability).unwrap();
            }
        }
    }
    let denied_calls = DENIED_CALLS.iter().map(|call| (*call, Vec::new()));
    let calls = denied_calls.chain([match_clone_flags(&NAMESPACE_FLAGS)]).collect();
    super::deny_calls(calls, libc::EPERM);
    super::deny_calls(BTreeMap::from([(libc::SYS_clone3, Vec::new())]), libc::ENOSYS);
}
