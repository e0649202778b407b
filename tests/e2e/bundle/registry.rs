//! Loopback registries: `docker-registry`, and a mock HTTP server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use crate::support::{Project, wait_until};

pub const PASSWORD: &str = "s3cret-canary";
/// `builder:` and [`PASSWORD`], in Base64.
pub const LOGIN: &str = "YnVpbGRlcjpzM2NyZXQtY2FuYXJ5";
const HTPASSWD: &str = "builder:$2y$04$wIP9pW4Xi00r8PP/2i7s4ejZTpUVtxIgBsWHQSC1rzl/MB6BFXJ7q\n";

/// Stops when it is dropped.
pub struct Registry {
    pub host: String,
    server: Child,
}

impl Registry {
    pub fn open(project: &Project) -> Self {
        Self::start(project, "", "")
    }

    pub fn with_password(project: &Project) -> Self {
        project.write("../registry/htpasswd", HTPASSWD);
        Self::start(project, "", "auth: {htpasswd: {realm: test, path: htpasswd}}")
    }

    /// Its certificate is signed by `../registry/ca.pem`.
    pub fn with_tls(project: &Project) -> Self {
        let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        project
            .sh(&format!(
                "mkdir ../registry && cd ../registry && {make} -subj /CN=ca -keyout ca.key -out ca.pem &&
                 {make} -subj /CN=registry -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ))
            .expect_code(0);
        Self::start(project, ", tls: {certificate: cert.pem, key: key.pem}", "")
    }

    fn start(project: &Project, tls: &str, auth: &str) -> Self {
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: data}}}}\n\
             http: {{addr: '127.0.0.1:0'{tls}}}\n{auth}\n"
        );
        project.write("../registry/config.yml", config);
        let server = (project.command("docker-registry").args(["serve", "config.yml"]))
            .current_dir(project.path("../registry"))
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(project.path("../registry/log")).unwrap())
            .spawn()
            .unwrap();
        let mut registry = Self { host: String::new(), server };
        wait_until("the registry listens", || {
            let log = project.read("../registry/log");
            let address =
                log.split_once("listening on ").and_then(|it| it.1.split_once(['"', ',']));
            address.map(|(host, _)| registry.host = host.to_owned()).is_some()
        });
        registry
    }

    pub fn format_reference(&self, name: &str) -> String {
        format!("{}/{name}", self.host)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

/// A server that responds with `handler(request, port)`, and records the requests.
pub struct MockServer {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

/// A status, one header line or none, and a body.
pub type MockResponse = (u16, String, Vec<u8>);

impl MockServer {
    pub fn start(handler: impl Fn(&str, u16) -> MockResponse + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                // What does not start with a method is an attempt at TLS.
                if !stream.fill_buf().unwrap().first().is_some_and(u8::is_ascii_uppercase) {
                    continue;
                }
                let mut request = String::new();
                while stream.read_line(&mut request).unwrap() > 2 {}
                let length = request.lines().find_map(|it| it.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                (&mut stream).take(length).read_to_string(&mut request).unwrap();
                let (status, header, body) = handler(&request, port);
                seen.lock().unwrap().push(request);
                let head = format!(
                    "HTTP/1.1 {status} -\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                // The client may have closed the connection.
                let _ = stream.get_mut().write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self { port, requests }
    }

    pub fn requests(&self) -> String {
        self.requests.lock().unwrap().concat()
    }
}
