//! Unpacking images whose layers the tests write.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use donegate_core::support::digest::Digest;
use serde_json::{Value, json};
use tar::EntryType::{self, Char, Directory, Link, Regular, Symlink};

use crate::support::{Project, Run, has_tools};

/// A path, a type, a mode, and the content or the link's target.
type Entry<'a> = (&'a str, EntryType, u32, &'a str);

fn build_header((path, kind, mode, data): Entry) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    // `set_path` refuses `..` and absolute paths.
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(1_700_000_000);
    header.set_uid(7);
    header.set_gid(8);
    header.set_size(if kind == Regular { data.len() as u64 } else { 0 });
    if matches!(kind, Link | Symlink) {
        header.set_link_name_literal(data).unwrap();
    }
    header.set_cksum();
    header
}

fn build_layer(entries: &[Entry]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &entry in entries {
        let content = if entry.1 == Regular { entry.3 } else { "" };
        builder.append(&build_header(entry), content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn compress_layer(layer: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(layer).unwrap();
    encoder.finish().unwrap()
}

fn get_blob_path(content: &[u8]) -> String {
    format!("../image/blobs/sha256/{}", Digest::from_content(content).to_hex())
}

fn write_blob(project: &Project, media_type: &str, content: impl AsRef<[u8]>) -> Value {
    let content = content.as_ref();
    project.write(get_blob_path(content), content);
    let media_type = format!("application/vnd.oci.image.{media_type}");
    json!({"mediaType": media_type, "digest": Digest::from_content(content), "size": content.len()})
}

/// Writes the layout `../image`, whose only image is `test`. `edit` changes its configuration.
fn write_image(project: &Project, layers: &[Vec<u8>], edit: impl Fn(&mut Value)) -> Value {
    let diff_ids: Vec<_> = layers.iter().map(Digest::from_content).collect();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let mut config = json!({"os": "linux", "architecture": architecture,
        "rootfs": {"type": "layers", "diff_ids": diff_ids}});
    edit(&mut config);
    let layers: Vec<_> = layers
        .iter()
        .map(|it| write_blob(project, "layer.v1.tar+gzip", compress_layer(it)))
        .collect();
    let config = write_blob(project, "config.v1+json", config.to_string());
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
    let mut descriptor = write_blob(project, "manifest.v1+json", manifest.to_string());
    descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": "test"});
    write_index(project, json!([descriptor]));
    project.write("../image/oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
    descriptor
}

fn write_index(project: &Project, manifests: Value) {
    project.write(
        "../image/index.json",
        json!({"schemaVersion": 2, "manifests": manifests}).to_string(),
    );
}

fn check_in_image(project: &Project, command: &str) -> Run {
    project.check(&["--root", "../image", "--run", command])
}

fn list_entries(project: &Project, subdirectory: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.state.join(subdirectory)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn unpacked_layers_equal_those_of_umoci() {
    if !has_tools(&["umoci"]) {
        return;
    }
    let directory = |path| (path, Directory, 0o755, "");
    let file = |path, content| (path, Regular, 0o644, content);
    let layers = [
        build_layer(&[
            directory("./"),
            directory("usr"),
            directory("usr/lib"),
            file("usr/lib/kept", "kept"),
            ("lib", Symlink, 0o777, "usr/lib"),
            ("absolute", Symlink, 0o777, "/usr"),
            ("was_link", Symlink, 0o777, "usr/lib"),
            ("read_only", Directory, 0o555, ""),
            ("read_only/program", Regular, 0o555, "program"),
            ("tmp", Directory, 0o1777, ""),
            directory("opaque"),
            directory("opaque/inner"),
            file("opaque/inner/old", "old"),
            file("opaque/old", "old"),
            directory("removed"),
            file("removed/file", "old"),
            directory("was_directory"),
            file("was_directory/file", "old"),
            file("was_file", "old"),
            file("original", "first"),
            ("same_layer_link", Link, 0o644, "original"),
            file("recreated", "old"),
        ]),
        build_layer(&[
            directory("opaque"),
            directory("opaque/inner"),
            file("opaque/inner/before", "new"),
            file("opaque/.wh..wh..opq", ""),
            file("opaque/after", "new"),
            file(".wh.removed", ""),
            file(".wh.never_existed", ""),
            file("was_directory", "new"),
            directory("was_file"),
            directory("was_link"),
            file("was_link/.wh..wh..opq", ""),
            file("lib/through_link", "new"),
            file("absolute/through_link", "new"),
            ("later_layer_link", Link, 0o644, "lib/kept"),
            file("original", "second"),
            file("recreated", "new"),
            file(".wh.recreated", ""),
            file("read_only/added", "new"),
        ]),
    ];
    for project in Project::for_each_user() {
        write_image(&project, &layers, |_| {});
        check_in_image(&project, "grep -q second /original && test ! -e /removed").expect_code(0);
        let is_root = project.root.metadata().unwrap().uid() == 0;
        let flag = if is_root { "" } else { "--rootless" };
        project.sh(&format!("umoci unpack {flag} --image ../image:test ../umoci")).expect_code(0);
        let describe_tree = |parent: &str| {
            let list = "find . -printf '%p %y %m %U:%G %l' -type f -printf ' %Ts ' -exec cat {} \\; , -printf '\\n'";
            project.sh(&format!("cd {parent}/rootfs && {list} | sort")).expect_code(0).stdout
        };
        let actual = describe_tree("../state/images/v1/*");
        assert_eq!(actual, describe_tree("../umoci"));
        assert!(actual.contains("./usr/lib/through_link f 644"), "{actual}");
    }
}

#[test]
fn paths_and_links_that_leave_the_root_change_nothing_outside_it() {
    for project in Project::for_each_user() {
        project.write("../outside/canary", "canary");
        let outside = format!("{}/outside", project.base.display());
        let absolute_path = format!("{outside}/absolute");
        let links = ["link", "dev", "etc", "proc"].map(|path| (path, Symlink, 0o777, &*outside));
        let entries = [
            ("link/through_link", Regular, 0o644, "new"),
            ("link/.wh.canary", Regular, 0o644, ""),
            ("link/.wh..wh..opq", Regular, 0o644, ""),
            ("../../../../../outside/dots", Regular, 0o644, "new"),
            (&absolute_path, Regular, 0o4755, "new"),
            ("device", Char, 0o666, ""),
        ];
        write_image(&project, &[build_layer(&links), build_layer(&entries)], |_| {});
        let command = "test -f /link/through_link && test -f /outside/dots && test ! -e /device";
        check_in_image(&project, command).expect_code(0);
        project
            .sh("find ../state/images ../state/layers -type f -perm /6000 | grep .")
            .expect_code(1);

        let target = format!("{outside}/canary");
        write_image(&project, &[build_layer(&[("stolen", Link, 0o644, &target)])], |_| {});
        check_in_image(&project, "test -d /")
            .expect_code(2)
            .expect_text("is not a file in the image");
        assert_eq!(project.sh("ls ../outside && cat ../outside/*").stdout, "canary\ncanary");
    }
}

#[test]
fn damaged_or_oversized_image_is_refused_and_not_cached() {
    let project = Project::new();
    let expect_refusal = |message: &str| {
        check_in_image(&project, "test -d /").expect_code(2).expect_text(message);
        assert_eq!(list_entries(&project, "images/v1"), [] as [PathBuf; 0]);
    };
    let layers = [build_layer(&[("file", Regular, 0o644, "original")])];
    write_image(&project, &layers, |_| {});
    let altered = build_layer(&[("file", Regular, 0o644, "altered!")]);
    project.write(get_blob_path(&compress_layer(&layers[0])), compress_layer(&altered));
    expect_refusal("damaged or altered");
    // Otherwise one image could supply the content of another's layer.
    let other_digest = json!(Digest::from_content(&altered));
    write_image(&project, &layers, |config| config["rootfs"]["diff_ids"][0] = other_digest.clone());
    expect_refusal("damaged or altered");
    write_image(&project, &layers, |config| config["architecture"] = json!("s390x"));
    expect_refusal("no image for linux/");

    for (kind, size, message) in [
        (Regular, 65 << 30, "limit of 64 GiB"),
        (EntryType::GNULongName, 2 << 20, "limit of 1 MiB"),
    ] {
        let mut header = build_header(("large", kind, 0o644, ""));
        header.set_size(size);
        header.set_cksum();
        write_image(&project, &[[header.as_bytes(), &vec![b'a'; 2 << 20][..]].concat()], |_| {});
        expect_refusal(message);
    }
    assert_eq!(list_entries(&project, "layers/v1"), [] as [PathBuf; 0]);

    let cycle = [("loop", Symlink, 0o777, "loop"), ("loop/file", Regular, 0o644, "")];
    write_image(&project, &[build_layer(&cycle)], |_| {});
    expect_refusal("loop/file");
}

#[test]
fn images_share_a_layer_and_an_index_selects_this_platform() {
    let project = Project::new();
    let shared = build_layer(&[("shared", Regular, 0o644, "shared")]);
    let write_variant = |name| {
        write_image(
            &project,
            &[shared.clone(), build_layer(&[("name", Regular, 0o644, name)])],
            |_| {},
        )
    };
    let mut first = write_variant("first");
    check_in_image(&project, "grep -q first /name").expect_code(0);

    let second = write_variant("second");
    fs::remove_file(project.path(get_blob_path(&compress_layer(&shared)))).unwrap();
    write_index(&project, json!([first, second]));
    check_in_image(&project, "test -d /").expect_code(2).expect_text("several images");
    first["platform"] = json!({"os": "linux", "architecture": "s390x"});
    let index = json!({"schemaVersion": 2, "manifests": [first, second]});
    write_index(&project, json!([write_blob(&project, "index.v1+json", index.to_string())]));
    check_in_image(&project, "grep -q second /name && grep -q shared /shared").expect_code(0);

    let images = list_entries(&project, "images/v1");
    let inodes: Vec<_> =
        images.iter().map(|image| image.join("rootfs/shared").metadata().unwrap().ino()).collect();
    assert_eq!(inodes, [inodes[0]; 2]);
    check_in_image(&project, "sh -c 'exit 0'")
        .expect_code(3)
        .expect_text("bash, which the root lacks");
}

#[test]
fn zstd_layer_is_read_past_its_first_and_its_skippable_frames() {
    if !has_tools(&["zstd"]) {
        return;
    }
    let project = Project::new();
    let layer = build_layer(&["first", "last"].map(|name| (name, Regular, 0o644, name)));
    let manifest = write_image(&project, std::slice::from_ref(&layer), |_| {});
    let compress = r"{ head -c 700 layer | zstd; printf '\120\052\115\030\001\0\0\0x'
        tail -c +701 layer | zstd; } > layer.zst";
    project.write("layer", layer).sh(compress).expect_code(0);
    let path = format!("../image/blobs/{}", manifest["digest"].as_str().unwrap().replace(':', "/"));
    let mut manifest: Value = serde_json::from_str(&project.read(&path)).unwrap();
    let blob = fs::read(project.path("layer.zst")).unwrap();
    manifest["layers"][0] = write_blob(&project, "layer.v1.tar+zstd", blob);
    write_index(&project, json!([write_blob(&project, "manifest.v1+json", manifest.to_string())]));
    check_in_image(&project, "grep -q last /last").expect_code(0);
}

#[test]
fn layer_may_end_after_its_last_file_but_not_within_it() {
    let project = Project::new();
    let layer = build_layer(&[("file", Regular, 0o644, "content")]);
    for (content_length, code) in [(7, 0), (6, 2)] {
        write_image(&project, &[layer[..512 + content_length].to_vec()], |_| {});
        check_in_image(&project, "grep -q conten /file").expect_code(code);
    }
}
