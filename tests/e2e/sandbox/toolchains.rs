//! Toolchains run from their usual locations, and their credentials are hidden.

use super::{Machine, PYTHON, SandboxFixture};
use crate::support::has_tools;

const JAILS: &[Machine] = &[Machine::Native, Machine::Docker];

#[test]
fn credential_in_an_installation_is_hidden() {
    let secrets = [
        (".nvm/versions/node/v20/etc/npmrc", "//registry.invalid/:_authToken=canary"),
        (".nvm/versions/node/v18/etc/npmrc", "//registry.invalid/:_authToken=canary"),
        (".pyenv/versions/3.12/pip.conf", "index-url = https://me:canary@index.invalid/simple"),
        ("miniforge/.condarc", "channels: [https://me:canary@channel.invalid]"),
    ];
    for fixture in SandboxFixture::for_machines(JAILS) {
        for (path, text) in secrets {
            fixture.write(fixture.home.join(path), text);
        }
        fixture.write(fixture.home.join(".pyenv/versions/3.13/pip.conf"), "timeout = 60");
        fixture.write(fixture.home.join("miniforge/conda-meta/history"), "");
        fixture.write_script(fixture.home.join(".nvm/versions/node/v20/bin/tool"), "echo works");
        let path = format!(
            "{0}/.nvm/versions/node/v20/bin:{0}/miniforge/bin:/usr/bin:/bin",
            fixture.home.display()
        );
        let files = secrets.map(|(path, _)| path).join(",");
        let script = format!("tool; cat ~/{{{files},.pyenv/versions/3.13/pip.conf}}");
        let run = fixture.machine.run(fixture.donegate(&["exec", &script]).env("PATH", path));
        run.expect_text("works").expect_text("timeout = 60").expect_no_text("canary");
    }
}

#[test]
fn workspace_symlink_cannot_mask_a_file_as_a_credential() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("leak", "password").write(".venv/pyvenv.cfg", "");
        fixture.sh("ln -s ../leak .venv/pip.conf").expect_code(0);
        let mut command = fixture.donegate(&["exec", "/bin/cat leak"]);
        fixture
            .machine
            .run(command.env("VIRTUAL_ENV", fixture.path(".venv")))
            .expect_text("password");
    }
}

#[test]
fn toolchain_under_xdg_data_home_is_readable() {
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture
            .write("../data/uv/python/interpreter", "works")
            .write("../data/uv/credentials/all", "canary");
        let script = r#"/bin/cat "$UV_PYTHON_INSTALL_DIR"/{interpreter,../credentials/all}"#;
        let mut command = fixture.donegate(&["exec", script]);
        let run = fixture.machine.run(command.env("XDG_DATA_HOME", fixture.base.join("data")));
        run.expect_text("works").expect_no_text("canary");
    }
}

#[test]
fn go_settings_apply_unless_they_contain_a_credential() {
    if !has_tools(&["go"]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        let settings = fixture.home.join(".config/go/env");
        fixture.write("../modules/file", "downloaded");
        let text = format!("CC=my-cc\nGOMODCACHE={}\n", fixture.base.join("modules").display());
        let script = r#"go env CC GOPROXY && /bin/cat "$(go env GOMODCACHE)/file""#;
        fixture.write(&settings, &text);
        fixture.exec(&[], script).expect_text("my-cc").expect_text("downloaded");
        fixture.write(&settings, text + "GOPROXY=https://me:canary@proxy.invalid\n");
        fixture.exec(&[], script).expect_text("downloaded").expect_no_text("canary");
    }
}

#[test]
fn editable_install_imports_from_the_scratch_layer() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("src/sample.py", "print('real')");
        let install =
            "--without-pip .venv && realpath src > $(echo .venv/lib/*/site-packages)/sample.pth";
        fixture.sh(&format!("{PYTHON} -m venv {install}")).expect_code(0);
        fixture.write_script(
            ".venv/bin/sample",
            format!("#!{}\nimport sample", fixture.path(".venv/bin/python").display()),
        );
        // With the virtualenv tracked, a change to it would fail the check.
        fixture.commit().write_criteria(
            "[[check]]\nrun = '''echo 'print(\"built\")' > src/sample.py'''\nmay_change = ['src']\n\
             [[check]]\nrun = '.venv/bin/python -Bc \"import sample\"'\nexpect_stdout = 'built'\n\
             [[check]]\nrun = '.venv/bin/sample'\nexpect_stdout = 'built'",
        );
        fixture.check(&[]).expect_code(0);
        fixture.sh(".venv/bin/sample").expect_text("real");
    }
}

#[test]
fn configured_cmake_directory_builds_in_the_scratch_layer() {
    if !has_tools(&["cmake", "make", "git"]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write(".gitignore", "build\n").write("test.sh", "exit 0").write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\nenable_testing()\n\
             add_custom_target(a ALL cp ${CMAKE_SOURCE_DIR}/test.sh ${CMAKE_BINARY_DIR})\n\
             add_test(NAME a COMMAND sh ${CMAKE_BINARY_DIR}/test.sh)\n",
        );
        fixture.commit().sh("cmake -B build && cmake --build build").expect_code(0);
        fixture.run(&["init"]).expect_code(0);
        fixture.check(&[]).expect_code(0);
        fixture.write("test.sh", "exit 1");
        let run = "cmake --build build && ctest --test-dir build";
        fixture.check(&["--run", run]).expect_code(1).expect_text("a (Failed)");
        assert_eq!(fixture.read("build/test.sh"), "exit 0");
    }
}

#[test]
fn java_creates_temporary_files() {
    if !has_tools(&["javac"]) {
        return;
    }
    for fixture in SandboxFixture::for_machines(&[Machine::Docker]) {
        let main = r#"java.io.File.createTempFile("test", null); System.out.println("works");"#;
        fixture.write(
            "Main.java",
            format!(
                "class Main {{ public static void main(String[] a) throws Exception {{ {main} }} }}"
            ),
        );
        fixture.exec(&[], "java Main.java").expect_code(0).expect_text("works");
    }
}
