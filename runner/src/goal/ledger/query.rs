//! SQL statements whose errors are converted to [`LedgerError`](super::LedgerError).

use donegate_core::support::error::Result;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, Row};

use super::convert_sql_error;

/// Prepares, caches and runs a statement in one call.
pub(crate) trait QueryExt {
    /// Prepares `sql` and passes the statement to `run`.
    fn with_statement<T>(
        &self,
        sql: &str,
        run: impl FnOnce(&mut CachedStatement) -> rusqlite::Result<T>,
    ) -> Result<T>;

    fn fetch_all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        map: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with_statement(sql, |statement| statement.query_map(parameters, map)?.collect())
    }

    /// Returns the first row. An empty result is an error.
    fn fetch_one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.with_statement(sql, |statement| statement.query_row(parameters, map))
    }

    fn fetch_optional<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.with_statement(sql, |statement| statement.query_row(parameters, map).optional())
    }

    fn has_row(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        self.with_statement(sql, |statement| statement.exists(parameters))
    }

    /// Returns the `rowid` of the new row.
    fn insert_row(&self, sql: &str, parameters: impl Params) -> Result<i64> {
        self.with_statement(sql, |statement| statement.insert(parameters))
    }

    fn run_statement(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.with_statement(sql, |statement| statement.execute(parameters).map(drop))
    }

    /// Runs the semicolon-separated statements in `sql`, without caching them.
    fn run_script(&self, sql: &str) -> Result<()>;
}

impl QueryExt for Connection {
    fn with_statement<T>(
        &self,
        sql: &str,
        run: impl FnOnce(&mut CachedStatement) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let statement = self.prepare_cached(sql);
        statement.and_then(|mut statement| run(&mut statement)).map_err(convert_sql_error)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.execute_batch(sql).map_err(convert_sql_error)
    }
}
