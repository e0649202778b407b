//! Common operations of test suites succeed in the sandbox with no flags.

use super::{PYTHON, SandboxFixture};
use crate::support::{Project, has_tools};

fn expect_python_success(program: &str) {
    if has_tools(&[PYTHON]) {
        for fixture in SandboxFixture::for_each_jail() {
            fixture.write("program.py", program);
            fixture
                .exec(&["--timeout", "60s"], &format!("{PYTHON} program.py"))
                .expect_code(0)
                .expect_text("works");
        }
    }
}

#[test]
fn python_multiprocessing_runs_with_each_start_method() {
    let program = "import multiprocessing as m\nif __name__ == '__main__':\n  for way in 'fork', 'forkserver', 'spawn':\n    \
        with m.get_context(way).Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]\n  print('works')";
    expect_python_success(program);
}

#[test]
fn python_asyncio_runs_threads_and_subprocesses() {
    let program = "import asyncio\nasync def main():\n  await asyncio.to_thread(int)\n  \
        child = await asyncio.create_subprocess_exec('echo', 'works', stdout=-1)\n  print((await child.communicate())[0])\nasyncio.run(main())";
    expect_python_success(program);
}

#[test]
fn loopback_server_accepts_connections() {
    let program = "import socket\nserver = socket.create_server(('localhost', 0))\n\
        socket.create_connection(server.getsockname()).send(b'works')\nprint(server.accept()[0].recv(9))";
    expect_python_success(program);
}

#[test]
fn pseudo_terminal_is_usable() {
    expect_python_success(
        "import pty\npty.spawn(['sh', '-c', 'test -t 1 && echo works > /dev/tty'])",
    );
}

#[test]
fn node_captures_child_output() {
    if has_tools(&["node"]) {
        for fixture in SandboxFixture::for_each_jail() {
            let script = r#"node -e 'console.log(String(child_process.execFileSync("node", ["-p", "6 * 7"])))' > /dev/stdout"#;
            fixture.exec(&[], script).expect_code(0).expect_text("42");
        }
    }
}

#[test]
fn headless_chromium_renders_a_page() {
    if has_tools(&["chromium"]) {
        let project = Project::unprivileged();
        project.write("page.html", "<body><script>document.body.append(6 * 7 + '!')</script>");
        let script = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom page.html";
        project.run(&["exec", "--timeout", "120s", script]).expect_code(0).expect_text("42!");
    }
}
