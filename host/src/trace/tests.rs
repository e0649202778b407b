use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

struct Fixture {
    root: tempfile::TempDir,
    tracer: Tracer,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("real/nested")).unwrap();
        std::fs::write(root.path().join("real/nested/file"), "").unwrap();
        let tracer = Tracer::new(std::fs::File::open(root.path()).unwrap().into());
        Self { root, tracer }
    }

    fn create_link(&self, path: &str, target: &str) {
        symlink(target, self.root.path().join(path)).unwrap();
    }

    fn create_program(&self, path: &str, text: &str) {
        let path = self.root.path().join(path);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn record_path(&mut self, path: &str, operation: Operation) {
        self.tracer.record_path(PathArgument::new(path.as_bytes(), true), operation);
    }

    /// The sorted paths whose uses satisfy `predicate`.
    fn list_paths(self, predicate: impl Fn(PathUse) -> bool) -> Vec<String> {
        let entries = self.tracer.into_trace().entries.into_iter();
        let paths =
            entries.filter(|entry| predicate(entry.uses)).map(|entry| entry.path.into_vec());
        let mut paths: Vec<_> = paths.map(|path| String::from_utf8(path).unwrap()).collect();
        paths.retain(|path| path != "/proc");
        paths.sort();
        paths
    }
}

#[test]
fn record_path_through_links_records_every_link() {
    let mut fixture = Fixture::new();
    fixture.create_link("first", "/second");
    fixture.create_link("second", "real/nested");
    fixture.record_path("/first/../nested/./file", Operation::Read);
    let expected = ["/", "/first", "/real", "/real/nested", "/real/nested/file", "/second"];
    assert_eq!(fixture.list_paths(|_| true), expected);
}

#[test]
fn record_path_with_link_loop_terminates() {
    let mut fixture = Fixture::new();
    fixture.create_link("loop", "loop");
    fixture.record_path("/loop", Operation::Read);
    assert_eq!(fixture.list_paths(|_| true), ["/", "/loop"]);
}

#[test]
fn record_path_after_link_creation_follows_the_new_link() {
    let mut fixture = Fixture::new();
    fixture.record_path("/link/file", Operation::Stat);
    fixture.record_path("/link", Operation::Create);
    fixture.record_path("/link/file", Operation::Stat);
    fixture.create_link("link", "real/nested");
    fixture.record_path("/link/file", Operation::Read);
    assert_eq!(fixture.list_paths(|uses| uses.content), ["/real/nested/file"]);
}

#[test]
fn record_path_with_create_of_existing_directory_records_no_write() {
    let mut fixture = Fixture::new();
    fixture.record_path("/real", Operation::Create);
    fixture.record_path("/real/new", Operation::Create);
    fixture.record_path("/real/absent", Operation::Remove);
    assert_eq!(fixture.list_paths(|uses| uses.write), ["/real/new"]);
}

#[test]
fn record_rename_of_directory_reads_every_descendant() {
    let mut fixture = Fixture::new();
    let [source, target] = [&b"/real"[..], b"/moved"].map(|path| PathArgument::new(path, false));
    fixture.tracer.record_rename(source, target);
    assert_eq!(fixture.list_paths(|uses| uses.content), ["/real/nested/file"]);
}

#[test]
fn record_program_with_nested_interpreters_records_each() {
    let mut fixture = Fixture::new();
    fixture.create_program("script", "#! \tnested/wrapper -x\n");
    fixture.create_program("real/nested/wrapper", "#!/absent");
    fixture.tracer.record_program(PathArgument::new(b"/script", true), b"/real");
    assert_eq!(fixture.tracer.incomplete_reason, None);
    let expected = ["/absent", "/real/nested/wrapper", "/script"];
    assert_eq!(fixture.list_paths(|uses| uses.content), expected);
}

#[test]
fn record_program_with_unknown_format_marks_the_trace_incomplete() {
    let mut fixture = Fixture::new();
    fixture.create_program("archive.jar", "PK");
    fixture.tracer.record_program(PathArgument::new(b"/archive.jar", true), b"/");
    assert!(fixture.tracer.into_trace().incomplete_reason.is_some());
}

#[test]
fn record_path_beyond_the_byte_limit_marks_the_trace_incomplete() {
    let mut fixture = Fixture::new();
    fixture.tracer.total_path_bytes = MAX_TOTAL_PATH_BYTES;
    fixture.record_path("/real/nested", Operation::Stat);
    assert_eq!(fixture.tracer.into_trace().incomplete_reason, Some(describe_overflow()));
}
