//! The ledger: one SQLite database in the state directory.
//!
//! Every change is one transaction with one durable commit. No transaction is open while a check
//! runs, so a writer waits for others only briefly.

mod query;
mod space;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use donegate_core::support::error::{Error, Result};
use donegate_fs::StateDirectory;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::query::QueryExt;

const VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// Each process reads the write-ahead log on opening, so it is emptied past this size.
const MAX_LOG_BYTES: u64 = 512 << 10;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("{} is a ledger of version {found}, and this donegate supports only version {VERSION}; it was left untouched. Upgrade donegate", path.display())]
    Newer { path: PathBuf, found: i64 },
    #[error(
        "cannot write the ledger in donegate's state directory ({0}). From inside an agent's sandbox, go through \
         hooks (`donegate hook install HARNESS`) or the MCP server (`donegate mcp`), which run outside it"
    )]
    ReadOnly(String),
    #[error(
        "cannot write the ledger ({0}): the disk is full, or failing. Nothing was recorded, and nothing is lost; \
         free some space, for instance with `donegate goal prune`, and try again"
    )]
    Full(String),
    #[error("cannot use the ledger in donegate's state directory: {0}")]
    Other(String),
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self::fault(error)
    }
}

/// Classifies an SQLite error, so that its message names the remedy.
pub(crate) fn convert_sql_error(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            LedgerError::ReadOnly
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => LedgerError::Full,
        _ => LedgerError::Other,
    };
    kind(error.to_string()).into()
}

/// Classifies an I/O error from writing `path` in the state directory.
pub fn convert_write_error(path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::*;
    let kind = match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => LedgerError::ReadOnly,
        StorageFull | QuotaExceeded | FileTooLarge => LedgerError::Full,
        _ => LedgerError::Other,
    };
    kind(format!("{}: {error}", path.display())).into()
}

pub struct Ledger {
    db: Connection,
    path: PathBuf,
}

impl Ledger {
    /// Returns the path of the ledger in the state directory `state`.
    pub fn get_path(state: &Path) -> PathBuf {
        StateDirectory::new(state).get_ledger_path()
    }

    /// Opens the ledger in `state`, creating both if necessary.
    pub fn open(state: &Path) -> Result<Self> {
        StateDirectory::new(state)
            .create_directory(state)
            .map_err(|error| convert_write_error(state, error))?;
        let path = Self::get_path(state);
        let db = Connection::open(&path).map_err(convert_sql_error)?;
        // SQLite creates the write-ahead log and its index with the database's mode.
        for extension in ["sqlite", "sqlite-wal", "sqlite-shm"] {
            StateDirectory::restrict_path(&path.with_extension(extension));
        }
        // A checkpoint on every close would triple a command's syncs. Skipping it also preserves
        // the log and its index, which a reader without write access to the directory needs.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .map_err(convert_sql_error)?;
        db.busy_timeout(BUSY_TIMEOUT).map_err(convert_sql_error)?;
        let ledger = Self { db, path };
        if !ledger.has_schema()? {
            ledger.create_schema(state)?;
        }
        ledger.db.run_script(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON",
        )?;
        ledger.reserve_space(StateDirectory::new(state));
        Ok(ledger)
    }

    fn has_schema(&self) -> Result<bool> {
        match self
            .db
            .pragma_query_value(None, "user_version", |row| row.get(0))
            .map_err(convert_sql_error)?
        {
            0 => Ok(false),
            VERSION => Ok(true),
            found => Err(LedgerError::Newer { path: self.path.clone(), found }.into()),
        }
    }

    fn create_schema(&self, state: &Path) -> Result<()> {
        // Two connections that change the journal mode at once fail without waiting.
        let directory =
            File::open(state).and_then(|directory| directory.lock().map(|()| directory));
        let _lock = directory.map_err(|error| convert_write_error(state, error))?;
        if !self.has_schema()? {
            self.db.run_script("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
            let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)
                .map_err(convert_sql_error)?;
            transaction.run_script(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "user_version", VERSION).map_err(convert_sql_error)?;
            transaction.commit().map_err(convert_sql_error)?;
        }
        Ok(())
    }

    /// Fails if the database is read-only. Call it before running checks.
    pub fn require_writable(&self) -> Result<()> {
        if self.db.is_readonly(rusqlite::MAIN_DB).map_err(convert_sql_error)? {
            Err(LedgerError::ReadOnly(format!("{} is read-only", self.path.display())).into())
        } else {
            Ok(())
        }
    }

    /// Starts a transaction in which every read sees the same state.
    pub(crate) fn begin_read(&self) -> Result<Transaction<'_>> {
        self.db.unchecked_transaction().map_err(convert_sql_error)
    }

    /// Returns the connection, for reads only.
    pub(crate) fn db(&self) -> &Connection {
        &self.db
    }

    /// Runs `change` in an exclusive write transaction, which is rolled back on an error.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let result = self.commit(change)?;
        if fs::metadata(self.path.with_extension("sqlite-wal"))
            .is_ok_and(|log| log.len() > MAX_LOG_BYTES)
        {
            self.checkpoint_log();
        }
        Ok(result)
    }

    /// [`Ledger::write`] without the checkpoint.
    fn commit<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)
            .map_err(convert_sql_error)?;
        // A newer donegate may have upgraded the schema since this process opened it.
        self.has_schema()?;
        let result = change(&transaction)?;
        transaction.commit().map_err(convert_sql_error)?;
        Ok(result)
    }

    /// Checkpoints and truncates the write-ahead log. If it is busy, a later writer does so.
    pub(crate) fn checkpoint_log(&self) {
        let _ = self.db.busy_timeout(Duration::ZERO);
        let _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        let _ = self.db.busy_timeout(BUSY_TIMEOUT);
    }

    pub fn read_note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM notes WHERE key = ?";
        self.db.fetch_optional(query, [key], |row| row.get(0).map(|Json(value)| value))
    }

    /// Updates the note `key` in one transaction. `None` means that the note is absent.
    pub fn update_note<T: Serialize + DeserializeOwned, R>(
        &self,
        key: &str,
        change: impl FnOnce(&mut Option<T>) -> R,
    ) -> Result<R> {
        self.write(|db| {
            let mut value = self.read_note(key)?;
            let result = change(&mut value);
            match value {
                Some(value) => {
                    db.run_statement("REPLACE INTO notes VALUES (?, ?)", (key, Json(value)))?
                }
                None => db.run_statement("DELETE FROM notes WHERE key = ?", [key])?,
            }
            Ok(result)
        })
    }
}

/// A JSON column.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        assign.assign_transient_text(
            text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
        )
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Json).map_err(FromSqlError::other)
    }
}

/// The ledger's clock: milliseconds since the Unix epoch.
pub fn get_unix_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}

/// A time of the ledger's clock as RFC 3339 text.
pub fn format_timestamp(milliseconds: i64) -> String {
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_millis(milliseconds.max(0) as u64),
    )
    .to_string()
}
