//! Deleting rows on a full disk, where even a deletion needs space for the write-ahead log.

use std::fs;
use std::path::PathBuf;

use donegate_core::support::error::Result;
use donegate_fs::StateDirectory;
use rusqlite::Transaction;
use rustix::fs::{FallocateFlags, fallocate};

use super::{Ledger, MAX_LOG_BYTES, QueryExt};

/// Enough for a checkpoint of the write-ahead log at its usual size, and a small transaction.
const RESERVE_BYTES: u64 = MAX_LOG_BYTES + (256 << 10);
const MIN_BATCH_SIZE: u32 = 16;
const MAX_BATCH_SIZE: u32 = 4096;

impl Ledger {
    fn get_reserve_path(&self) -> PathBuf {
        self.path.with_extension("sqlite-reserve")
    }

    /// Allocates the space that [`Ledger::delete_in_batches`] releases, if the disk has it.
    pub(super) fn reserve_space(&self, state: StateDirectory) {
        let path = self.get_reserve_path();
        if !path.metadata().is_ok_and(|reserve| reserve.len() == RESERVE_BYTES)
            && let Ok(file) = state.open_file(&path)
            && fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES).is_err()
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Calls `delete` with a row limit until it returns a row count of 0, and returns the free pages
    /// to the file system. Each transaction fits in the reserve plus the space freed before it.
    pub(crate) fn delete_in_batches(
        &self,
        mut delete: impl FnMut(&Transaction, u32) -> Result<usize>,
    ) -> Result<()> {
        let _ = fs::remove_file(self.get_reserve_path());
        self.checkpoint_within_reserve()?;
        // A full auto-vacuum would write as many pages to the log as the deletion frees.
        self.db.run_script("PRAGMA auto_vacuum = INCREMENTAL")?;
        let mut freed_page_count = 0;
        loop {
            let batch_size = MAX_BATCH_SIZE.min(MIN_BATCH_SIZE + freed_page_count / 8);
            let (row_count, page_count) = self.commit(|db| {
                let row_count = delete(db, batch_size)?;
                // The statement yields one row for each page that it frees.
                let vacuum = format!("PRAGMA incremental_vacuum({batch_size})");
                let pages = db.fetch_all(&vacuum, [], |_| Ok(()))?;
                Ok((row_count, pages.len() as u32))
            })?;
            if row_count == 0 && page_count == 0 {
                break;
            }
            freed_page_count += page_count;
            self.checkpoint_within_reserve()?;
        }
        self.db.run_script("PRAGMA auto_vacuum = FULL")?;
        self.checkpoint_log();
        Ok(())
    }

    /// Skips a checkpoint that could exhaust the reserve by growing the database file.
    fn checkpoint_within_reserve(&self) -> Result<()> {
        let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let database_bytes: i64 = self.db.fetch_one(query, [], |row| row.get(0))?;
        if self
            .path
            .metadata()
            .is_ok_and(|file| database_bytes as u64 <= file.len() + MAX_LOG_BYTES)
        {
            self.checkpoint_log();
        }
        Ok(())
    }
}
