//! File operations that the host, the tree scanner and the runner share.

mod paths;
mod read;
mod remove;
mod signature;
mod state;

pub use paths::{
    create_private_directory, get_ctime, get_proc_fd_path, is_under_any, measure_disk_usage,
    normalize, read_small_file, resolve_in_root, walk_directory,
};
pub use read::read_bounded;
pub use remove::remove_tree;
pub use signature::{StatSignature, get_file_clock_nanos, get_unix_nanos};
pub use state::{StateDirectory, Subdirectory};
