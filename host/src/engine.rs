//! The wasmtime configuration that the compiler and the worker share.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

/// The modified pages that are restored in place after a run, and not faulted in again.
const MAX_RESIDENT_BYTES: usize = 1 << 20;

fn create_config() -> Config {
    let mut config = Config::new();
    config.native_unwind_info(false).generate_address_map(false).max_wasm_stack(1 << 20);
    config
}

pub fn create_engine() -> wasmtime::Result<Engine> {
    Engine::new(&create_config())
}

/// An engine for the built-in guests, which resets a memory instead of mapping a new one for each
/// run. It has a slot each for the shell guest and the wrap guest.
pub fn create_pooling_engine() -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(2)
        .total_memories(2)
        .total_tables(2)
        .total_gc_heaps(0)
        .total_stacks(0);
    // Without the scan, a reset would write to every page.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(MAX_RESIDENT_BYTES);
        pool.table_keep_resident(MAX_RESIDENT_BYTES);
    }
    Engine::new(create_config().allocation_strategy(pool))
}

/// The header's layer field is 1 in a component.
pub fn is_component(wasm: &[u8]) -> bool {
    wasm.get(6..8) == Some(&[1, 0])
}
