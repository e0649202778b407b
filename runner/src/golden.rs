//! Test support: asserts that a type reads and writes back every field of a released file.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[path = "../../tests/golden/subset.rs"]
mod subset;

fn get_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/golden/v1").join(relative_path)
}

fn assert_round_trip<T: Serialize + DeserializeOwned>(documents: Vec<String>) {
    assert!(!documents.is_empty(), "the golden files contain no such document");
    for text in documents {
        let parsed: T = serde_json::from_str(&text).unwrap();
        let stored: Value = serde_json::from_str(&text).unwrap();
        subset::assert_subset(&stored, &serde_json::to_value(parsed).unwrap(), "");
    }
}

/// A copy of the golden ledger, with the directory that contains it.
pub fn open_ledger() -> (tempfile::TempDir, rusqlite::Connection) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ledger.sqlite");
    fs::copy(get_path("state/ledger.sqlite"), &path).unwrap();
    (directory, rusqlite::Connection::open(path).unwrap())
}

/// `query` selects one column of JSON from the golden ledger.
pub fn assert_rows_round_trip<T: Serialize + DeserializeOwned>(query: &str) {
    let (_directory, database) = open_ledger();
    let mut statement = database.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    assert_round_trip::<T>(rows.map(Result::unwrap).collect());
}

/// Each file in `directory` is one JSON document.
pub fn assert_files_round_trip<T: Serialize + DeserializeOwned>(directory: &str) {
    let entries = fs::read_dir(get_path(directory)).unwrap();
    let documents = entries.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    assert_round_trip::<T>(documents.collect());
}
