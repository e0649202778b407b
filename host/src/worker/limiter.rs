//! Limits the total size of a guest's memories, GC heap and tables, since it can declare many of each.

use bytesize::ByteSize;

use super::stop::Stop;
use crate::job::Termination;

const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// Each memory reserves gigabytes of address space.
const MAX_MEMORIES: usize = 16;
const MAX_TABLES_AND_INSTANCES: usize = 256;

pub struct Limiter {
    max_bytes: u64,
    bytes: u64,
    element_count: usize,
}

impl Limiter {
    pub fn new(max_bytes: u64) -> Self {
        Self { max_bytes, bytes: 0, element_count: 0 }
    }

    /// Memories never shrink, so this is also their peak size.
    pub fn get_memory_bytes(&self) -> u64 {
        self.bytes
    }

    pub fn describe_memory_limit(&self) -> Termination {
        let limit = ByteSize(self.max_bytes);
        Termination::Limit(format!(
            "the module reached the memory limit of {limit}; raise limits.memory in the policy"
        ))
    }
}

/// Growth past a limit terminates the guest. If it only failed, the guest could exit with a code
/// that a check expects.
impl wasmtime::ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = self.bytes.saturating_add((desired - current) as u64);
        if bytes > self.max_bytes {
            return Err(Stop(self.describe_memory_limit()).into());
        }
        let is_within_maximum = maximum.is_none_or(|maximum| desired <= maximum);
        if is_within_maximum {
            self.bytes = bytes;
        }
        Ok(is_within_maximum)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.element_count = self.element_count.saturating_add(desired - current);
        if self.element_count > MAX_TABLE_ELEMENTS {
            return Err(Stop(Termination::Limit(format!(
                "the module reached the limit of {MAX_TABLE_ELEMENTS} table elements"
            )))
            .into());
        }
        Ok(true)
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_TABLES_AND_INSTANCES
    }

    fn instances(&self) -> usize {
        MAX_TABLES_AND_INSTANCES
    }
}
