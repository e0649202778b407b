//! Bundles that must be refused before anything runs.

use donegate_core::bundle::BundleSource;
use donegate_core::bundle::BundleStore;
use donegate_core::support::digest::Digest;

use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::{CRITERIA, make_key, pack};
use crate::support::{Project, has_tools};

/// A tar entry, written as it is given.
fn build_entry(kind: EntryType, path: &str, size: u64, body: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), body].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn build_file(path: &str, body: &[u8]) -> Vec<u8> {
    build_entry(EntryType::Regular, path, body.len() as u64, body)
}

/// A bundle built without donegate's packer, with valid digests for arbitrary content.
struct CustomBundle {
    version: u32,
    criteria: Value,
    listed: Vec<Value>,
    layer: Vec<u8>,
    /// More entries for the outer archive.
    outer: Vec<u8>,
}

impl CustomBundle {
    fn with_files(files: &[(&str, &[u8])]) -> Self {
        let listed = |(path, body): &(&str, &[u8])| json!({"path": path, "size": body.len(), "digest": Digest::from_content(body)});
        Self {
            version: 1,
            criteria: json!({"check": [{"run": "echo RAN-$((1 + 1))"}]}),
            listed: files.iter().map(listed).collect(),
            layer: files.iter().flat_map(|(path, body)| build_file(path, body)).collect(),
            outer: Vec::new(),
        }
    }

    fn plain() -> Self {
        Self::with_files(&[("a", b"x")])
    }

    fn into_bytes(mut self) -> Vec<u8> {
        let mut archive = build_file("oci-layout", br#"{"imageLayoutVersion": "1.0.0"}"#);
        let mut blob = |kind: &str, body: &[u8]| {
            archive.extend(build_file(
                &format!("blobs/sha256/{}", Digest::from_content(body).to_hex()),
                body,
            ));
            json!({"mediaType": format!("application/vnd.{kind}"), "digest": Digest::from_content(body), "size": body.len()})
        };
        self.layer.extend([0; 1024]);
        let config = json!({"criteria": self.criteria, "files": self.listed});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "artifactType": format!("application/vnd.donegate.bundle.v{}", self.version),
            "config": blob("donegate.bundle.config.v1+json", config.to_string().as_bytes()),
            "layers": [blob("donegate.bundle.files.v1.tar", &self.layer)],
        });
        let manifests = [blob("oci.image.manifest.v1+json", manifest.to_string().as_bytes())];
        let index = json!({"schemaVersion": 2, "manifests": manifests}).to_string();
        [archive, build_file("index.json", index.as_bytes()), self.outer, vec![0; 1024]].concat()
    }
}

#[test]
fn valid_bundle_from_another_packer_runs() {
    let project = Project::new();
    project.write("a.gate", CustomBundle::plain().into_bytes());
    project.check(&["a.gate"]).expect_code(0).expect_text("RAN-2");
}

#[test]
fn packed_check_that_would_be_refused_runs_with_a_warning() {
    let project = Project::new();
    let criteria = json!({"check": [{"run": "find . -name a.gate"}]});
    project.write("a.gate", CustomBundle { criteria, ..CustomBundle::plain() }.into_bytes());
    project.write_criteria("[[include]]\nref = './a.gate'");
    for arguments in [&["a.gate"][..], &[]] {
        let report = project.check(arguments).expect_code(0).json();
        assert_eq!(report["warnings"][0]["code"], "cannot_fail");
    }
    project.check(&["a.gate", "--run", "find ."]).expect_code(2);
    project.write_criteria("[[include]]\nref = './a.gate'\n[[check]]\nrun = 'find .'");
    project.check(&[]).expect_code(2);
}

#[test]
fn invalid_bundle_is_rejected_and_leaves_no_files() {
    let project = Project::new();
    let outside = project.base.join("escaped");
    let with_layer = |layer| CustomBundle { layer, ..CustomBundle::plain() };
    let with_outer = |outer| CustomBundle { outer, ..CustomBundle::plain() };
    let with_criteria = |criteria| CustomBundle { criteria, ..CustomBundle::plain() };
    let huge = json!({"path": "a", "size": 2_u64 << 30, "digest": Digest::from_content(b"")});
    let many = (0..20_001)
        .map(|n| json!({"path": n.to_string(), "size": 0, "digest": Digest::from_content(b"")}));
    let cases = [
        (CustomBundle::with_files(&[("../../../../../../escaped", b"x")]), "stays inside"),
        (CustomBundle::with_files(&[(outside.to_str().unwrap(), b"x")]), "stays inside"),
        (with_layer(build_file("../a", b"x")), "stays inside"),
        (with_outer(build_file("../escaped", b"x")), "stays inside"),
        (with_criteria(json!({"check": [{"module": "../../manifest.json"}]})), "stays inside"),
        (with_criteria(json!({"include": [{"ref": "../other.gate"}]})), "stays inside"),
        (with_criteria(json!({"check": [{"module": "mine.wasm"}]})), "cannot read `mine.wasm`"),
        (with_layer(build_entry(EntryType::Symlink, "a", 0, b"")), "is a link"),
        (with_layer(build_entry(EntryType::Link, "a", 0, b"")), "is a link"),
        (with_layer(build_entry(EntryType::Fifo, "a", 0, b"")), "special file"),
        (with_layer(build_entry(EntryType::GNUSparse, "a", 0, b"")), "special file"),
        (with_outer(build_entry(EntryType::Symlink, "b", 0, b"")), "is a link"),
        (CustomBundle::with_files(&[("a", b"x"), ("a", b"y")]), "`a` twice"),
        (CustomBundle::with_files(&[("a", b"x"), ("a/b", b"y")]), "`a` twice"),
        (with_layer([build_file("a", b"x"), build_file("a", b"x")].concat()), "`a` twice"),
        (with_outer(build_file("index.json", b"{}")), "`index.json` twice"),
        (with_outer(build_file("extra", b"")), "unexpected archive member"),
        (
            with_layer([build_file("a", b"x"), build_file("b", b"y")].concat()),
            "`b` is not as listed",
        ),
        (with_layer(Vec::new()), "`a` is missing"),
        (with_layer(build_file("a", b"y")), "`a` does not match"),
        (CustomBundle { listed: vec![huge], ..CustomBundle::plain() }, "limit of 1 GiB"),
        (with_outer(build_entry(EntryType::Regular, "b", 4 << 30, b"")), "limit of 1 GiB"),
        (with_layer(build_entry(EntryType::GNULongName, "b", 1 << 20, b"")), "limit of 1024 bytes"),
        (CustomBundle { listed: many.collect(), ..CustomBundle::plain() }, "limit of 20000 files"),
        (CustomBundle::with_files(&[("tool", b"\x7fELF\x02\x01")]), "native code"),
        (CustomBundle { version: 2, ..CustomBundle::plain() }, "upgrade donegate"),
        (
            with_criteria(json!({"allow_net": true, "check": [{"run": "true"}]})),
            "unknown field `allow_net`",
        ),
    ];
    project.write_module("mine.wasm", r#"(module (func (export "_start")))"#);
    for (bundle, cause) in cases {
        project.write("a.gate", bundle.into_bytes());
        project.check(&["a.gate"]).expect_code(2).expect_text(cause).expect_no_text("RAN-2");
    }
    let list_leftovers = "find .. -name escaped -o -name '.tmp*'; ls";
    assert_eq!(project.sh(list_leftovers).stdout, "a.gate\nmine.wasm\n");
}

#[test]
fn non_bundle_file_is_rejected_with_the_cause() {
    let project = Project::new();
    project.write("text.gate", CRITERIA).write("empty.gate", "");
    project
        .sh("tar -cf other.gate text.gate && mkfifo pipe.gate && mkdir directory.gate")
        .expect_code(0);
    for (name, cause) in [
        ("text.gate", "not a donegate bundle"),
        ("empty.gate", "not a donegate bundle"),
        ("other.gate", "no `oci-layout`"),
        ("pipe.gate", "not a regular file"),
        ("directory.gate", "not a regular file"),
        ("absent.gate", "No such file"),
    ] {
        project.check(&[name]).expect_code(2).expect_text(name).expect_text(cause);
    }
}

/// Runs in this process, as there are some twenty thousand cases. The cache is warm, and must
/// not make up for the damage.
#[test]
fn any_changed_or_truncated_byte_is_detected() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = Project::new();
    pack(&project, CRITERIA, "team.gate");
    make_key(&project, "key");
    project.run(&["bundle", "sign", "team.gate", "--key", "../key"]).expect_code(0);
    let (path, store) = (project.path("team.gate"), BundleStore::offline(&project.state));
    let original = std::fs::read(&path).unwrap();
    let is_signed = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        store
            .open(&BundleSource::File(path.clone()))
            .map(|bundle| bundle.signatures.list_signers().len() == 1)
    };
    assert!(is_signed(&original).unwrap());
    for offset in 0..original.len() {
        let mut changed = original.clone();
        changed[offset] ^= 1;
        assert!(is_signed(&changed).is_err(), "byte {offset} changed");
        assert!(is_signed(&original[..offset]).is_err(), "cut at byte {offset}");
    }
    assert!(is_signed(&[&original, &b"x"[..]].concat()).is_err());
}
