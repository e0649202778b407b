//! `bundle push` and `bundle pull`.

use std::collections::HashMap;
use std::sync::Mutex;

use donegate_core::support::digest::Digest;
use serde_json::{Value, json};

use super::registry::{LOGIN, MockResponse, MockServer, PASSWORD, Registry};
use super::{CRITERIA, get_cached_directory, make_key, pack, write_passing_files};
use crate::support::{Project, RunExt, has_tools};

fn log_in(project: &Project, config: Value) {
    project.write(project.home.join(".docker/config.json"), config.to_string());
}

#[test]
fn pulled_bundle_is_identical_and_runs_offline() {
    if !has_tools(&["docker-registry", "ssh-keygen"]) {
        return;
    }
    let (author, user) = (Project::new(), Project::unprivileged());
    let registry = Registry::open(&author);
    let tag = registry.format_reference("gates/team:v1");
    let digest = pack(&author, CRITERIA, "team.gate");
    make_key(&author, "key");
    author.run(&["bundle", "sign", "team.gate", "--key", "../key"]).expect_code(0);
    author.run(&["bundle", "push", "team.gate", &tag]).expect_code(0).expect_text(&digest);

    user.run(&["bundle", "pull", &tag, "-o", "../team.gate"]).expect_code(0).expect_text(&digest);
    assert_eq!(user.read("../team.gate"), author.read("team.gate"));
    user.run(&["bundle", "pull", &registry.format_reference("gates/team:v2")])
        .expect_code(2)
        .expect_text("no such bundle");

    let pinned = registry.format_reference(&format!("gates/team@{digest}"));
    drop(registry);
    write_passing_files(&user);
    for name in [&tag, &pinned] {
        user.check(&[name, "--trust", &author.read("../key.pub"), "--require", &tag])
            .expect_code(0);
    }
    user.run(&["bundle", "pull", &tag]).expect_code(3).expect_text("cannot be reached");
}

#[test]
fn modified_cache_entry_is_pulled_again_and_never_run() {
    if !has_tools(&["docker-registry"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::open(&project);
    let tag = registry.format_reference("team:v1");
    let files = get_cached_directory(&project, &pack(&project, CRITERIA, "../team.gate"));
    project.run(&["bundle", "push", "../team.gate", &tag]).expect_code(0);
    write_passing_files(&project);
    project.write("src/bad.txt", "FORBIDDEN\n");

    project.write(files.join("rules/words"), "HARMLESS!\n");
    project.check(&[&tag]).expect_statuses(&["fail", "pass"]);
    project.write(files.join("rules/extra"), "");
    project.check(&[&tag]).expect_code(1);
    assert!(!files.join("rules/extra").exists());

    drop(registry);
    project.write(files.join("rules/words"), "HARMLESS!\n");
    project.check(&[&tag]).expect_code(3).expect_text("cannot be reached");
}

#[test]
fn skopeo_reads_pushed_and_packed_bundles() {
    if !has_tools(&["docker-registry", "skopeo"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::open(&project);
    let digest = pack(&project, CRITERIA, "team.gate");
    let (pushed, copied) =
        (registry.format_reference("pushed:v1"), registry.format_reference("copied:v1"));
    project.run(&["bundle", "push", "team.gate", &pushed]).expect_code(0);

    let skopeo = |arguments: String| {
        project.sh(&format!("skopeo --insecure-policy {arguments}")).expect_code(0)
    };
    let manifest = skopeo(format!("inspect --raw --tls-verify=false docker://{pushed}"));
    assert_eq!(Digest::from_content(manifest.stdout.as_bytes()).to_string(), digest);
    assert_eq!(manifest.json()["artifactType"], "application/vnd.donegate.bundle.v1");

    skopeo(format!("copy --src-tls-verify=false docker://{pushed} oci-archive:copied.gate"));
    project.run(&["bundle", "verify", "copied.gate"]).expect_code(0).expect_text(&digest);
    skopeo(format!("copy --dest-tls-verify=false oci-archive:team.gate docker://{copied}"));
    Project::new().run(&["bundle", "pull", &copied]).expect_code(0).expect_text(&digest);
}

#[test]
fn signatures_from_separate_pushes_are_merged() {
    if !has_tools(&["docker-registry", "ssh-keygen"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::open(&project);
    let tag = registry.format_reference("team:v1");
    pack(&project, CRITERIA, "team.gate");
    let signers = ["first", "second"].map(|name| {
        let signer = make_key(&project, name);
        let key = format!("../{name}");
        project
            .run(&["bundle", "sign", "team.gate", "--key", &key, "-o", "signed.gate"])
            .expect_code(0);
        project.run(&["bundle", "push", "signed.gate", &tag]).expect_code(0);
        signer
    });
    let verified = Project::new().run(&["bundle", "verify", &tag, "--json"]).expect_code(0);
    assert_eq!(verified.json()["signers"], json!(signers));
}

#[test]
fn docker_credentials_are_used_and_never_printed() {
    if !has_tools(&["docker-registry"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::with_password(&project);
    let (host, tag) = (registry.host.as_str(), registry.format_reference("team:v1"));
    pack(&project, CRITERIA, "team.gate");
    let path = format!("{}:{}", project.home.display(), std::env::var("PATH").unwrap());
    let run = |arguments: &[&str]| {
        let run = project.donegate(&["bundle"]).args(arguments).env("PATH", &path).run();
        run.expect_no_text(PASSWORD).expect_no_text(LOGIN)
    };

    run(&["push", "team.gate", &tag]).expect_code(3).expect_text("docker login");
    log_in(&project, json!({"auths": {host: {"username": "other", "password": PASSWORD}}}));
    run(&["push", "team.gate", &tag]).expect_code(3).expect_text("docker login");
    log_in(&project, json!({"auths": {host: {"auth": LOGIN}}}));
    run(&["push", "team.gate", &tag]).expect_code(0);

    log_in(&project, json!({"credHelpers": {host: "test"}}));
    let helper = project.home.join("docker-credential-test");
    let script = format!(
        "#!/bin/sh\ncat >/dev/null\necho '{}'\n",
        json!({"Username": "builder", "Secret": PASSWORD})
    );
    project.write_script(&helper, &script);
    run(&["pull", &tag]).expect_code(0);
    project.write_script(&helper, script + "exit 1\n");
    run(&["pull", &tag]).expect_code(3).expect_text("docker-credential-test failed");
    project.sh(&format!("grep -rl -e {PASSWORD} -e {LOGIN} $DONEGATE_HOME")).expect_code(1);
}

#[test]
fn loopback_requests_bypass_the_proxy() {
    if !has_tools(&["docker-registry"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::with_password(&project);
    let proxy = MockServer::start(|_, _| (502, String::new(), Vec::new()));
    pack(&project, CRITERIA, "team.gate");
    log_in(&project, json!({"auths": {&registry.host: {"auth": LOGIN}}}));
    let address = format!("http://127.0.0.1:{}", proxy.port);
    (project.donegate(&["bundle", "push", "team.gate", &registry.format_reference("team:v1")]))
        .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &address)))
        .run()
        .expect_code(0);
    assert_eq!(proxy.requests(), "");
}

#[test]
fn push_rejects_untrusted_certificate() {
    if !has_tools(&["docker-registry", "openssl"]) {
        return;
    }
    let project = Project::new();
    let registry = Registry::with_tls(&project);
    pack(&project, CRITERIA, "team.gate");
    let mut push =
        project.donegate(&["bundle", "push", "team.gate", &registry.format_reference("team:v1")]);
    push.run().expect_code(3).expect_text("certificate");
    push.env("SSL_CERT_FILE", "../registry/ca.pem").run().expect_code(0);
}

/// Serves `team.gate` to holders of a token from the service at `realm_host`, which is itself.
fn start_token_registry(
    project: &Project,
    realm_host: &'static str,
    corrupt: fn(&mut Vec<u8>),
) -> MockServer {
    let digest = pack(project, CRITERIA, "team.gate");
    project.sh("tar -xf team.gate").expect_code(0);
    let blobs = project.path("blobs/sha256");
    MockServer::start(move |request, port| -> MockResponse {
        let path = request.split(' ').nth(1).unwrap();
        let plain = |status, body: Vec<u8>| (status, String::new(), body);
        if path.starts_with("/token") {
            return plain(200, br#"{"access_token": "granted"}"#.to_vec());
        }
        if !request.contains("authorization: Bearer granted") {
            let realm = format!("http://{realm_host}:{port}/token");
            return (
                401,
                format!("www-authenticate: Bearer realm=\"{realm}\",service=\"it\"\r\n"),
                Vec::new(),
            );
        }
        let Some((_, hex)) =
            path.split_once("sha256:").or(digest.split_once(':').filter(|_| path.ends_with("/v1")))
        else {
            return plain(404, Vec::new());
        };
        let mut blob = std::fs::read(blobs.join(hex)).unwrap();
        if blob.starts_with(b"rules/words") {
            corrupt(&mut blob);
        }
        plain(200, blob)
    })
}

#[test]
fn token_request_uses_password_identity_token_or_no_credential() {
    let project = Project::new();
    let registry = start_token_registry(&project, "127.0.0.1", |_| {});
    let host = format!("127.0.0.1:{}", registry.port);
    for (entry, sent) in [
        (json!({}), "GET /token?service=it&scope=repository%3Ateam%3Apull ".to_owned()),
        (json!({"auth": LOGIN}), format!("authorization: Basic {LOGIN}")),
        (
            json!({"identitytoken": "lasting"}),
            "grant_type=refresh_token&refresh_token=lasting".to_owned(),
        ),
    ] {
        log_in(&project, json!({"auths": {&host: entry}}));
        project.run(&["bundle", "pull", &format!("{host}/team:v1")]).expect_code(0);
        assert!(registry.requests().contains(&sent), "{}", registry.requests());
    }
}

#[test]
fn password_is_not_sent_to_plain_http_token_service() {
    let project = Project::new();
    // Not a loopback address, yet a request to it would come to this test's own server.
    let registry = start_token_registry(&project, "0.0.0.0", |_| {});
    let host = format!("127.0.0.1:{}", registry.port);
    log_in(&project, json!({"auths": {&host: {"auth": LOGIN}}}));
    project
        .run(&["bundle", "pull", &format!("{host}/team:v1")])
        .expect_code(3)
        .expect_text("plain HTTP");
    assert!(!registry.requests().contains(LOGIN));
}

#[test]
fn pull_rejects_corrupted_layer() {
    let corruptions: [fn(&mut Vec<u8>); 3] =
        [|layer| layer[512] ^= 1, |layer| layer.truncate(600), |layer| layer.extend([0; 512])];
    for corrupt in corruptions {
        let project = Project::new();
        let registry = start_token_registry(&project, "127.0.0.1", corrupt);
        let tag = format!("127.0.0.1:{}/team:v1", registry.port);
        project
            .run(&["bundle", "pull", &tag, "-o", "out.gate"])
            .expect_code(2)
            .expect_text("is refused");
        assert!(!project.path("out.gate").exists());
    }
}

/// A registry whose `/v2/` has no challenge, and whose manifest `PUT` returns no `Location`.
/// It answers with `challenge` to each other request that `is_authorized` rejects.
fn start_memory_registry(challenge: &'static str, is_authorized: fn(&str) -> bool) -> MockServer {
    let contents = Mutex::new(HashMap::<String, Vec<u8>>::new());
    MockServer::start(move |request, port| -> MockResponse {
        let (method, target) = request.split_once(' ').unwrap();
        let target = target.split(' ').next().unwrap().replace("%3A", ":");
        let name = target.rsplit(['/', '=']).next().unwrap().to_owned();
        let body = request.split_once("\r\n\r\n").unwrap().1.as_bytes().to_vec();
        let location = "location: /v2/team/blobs/uploads/1\r\n".to_owned();
        let mut contents = contents.lock().unwrap();
        match method {
            _ if target == "/v2/" => (200, String::new(), Vec::new()),
            _ if target.starts_with("/token") => {
                // As real services do, it rejects wrong credentials even for a public repository.
                let has_login = request.contains(LOGIN);
                let is_wrong = !has_login && request.contains("authorization:");
                let token = json!({"token": if has_login { "private" } else { "public" }});
                (if is_wrong { 401 } else { 200 }, String::new(), token.to_string().into())
            }
            _ if !is_authorized(request) => {
                let challenge = challenge.replace("PORT", &port.to_string());
                (401, format!("www-authenticate: {challenge}\r\n"), Vec::new())
            }
            "POST" => (202, location, Vec::new()),
            "PUT" => {
                contents.insert(name, body);
                (201, if target.contains("/blobs/") { location } else { String::new() }, Vec::new())
            }
            _ => match contents.get(&name) {
                Some(content) => (200, String::new(), content.clone()),
                None => (404, String::new(), Vec::new()),
            },
        }
    })
}

const BEARER_CHALLENGE: &str = "Bearer realm=\"http://127.0.0.1:PORT/token\"";

#[test]
fn signed_push_succeeds_without_a_manifest_location() {
    if !has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = Project::new();
    let registry = start_memory_registry("", |_| true);
    let tag = format!("127.0.0.1:{}/team:v1", registry.port);
    let digest = pack(&project, CRITERIA, "team.gate");
    let signer = make_key(&project, "key");
    project.run(&["bundle", "sign", "team.gate", "--key", "../key"]).expect_code(0);
    project.run(&["bundle", "push", "team.gate", &tag]).expect_code(0);
    let verified = Project::new().run(&["bundle", "verify", &format!("{tag}@{digest}"), "--json"]);
    assert_eq!(verified.expect_code(0).json()["signers"], json!([signer]));
}

#[test]
fn login_is_sent_where_only_the_repository_has_a_challenge() {
    let registries = [
        start_memory_registry("Basic realm=\"test\"", |request| request.contains(LOGIN)),
        start_memory_registry(BEARER_CHALLENGE, |request| request.contains("Bearer private")),
    ];
    for registry in registries {
        let project = Project::new();
        let host = format!("127.0.0.1:{}", registry.port);
        let tag = format!("{host}/team:v1");
        pack(&project, CRITERIA, "team.gate");
        let commands = [&["bundle", "push", "team.gate", &tag][..], &["bundle", "pull", &tag]];
        for arguments in commands {
            project.run(arguments).expect_code(3).expect_text("docker login");
        }
        log_in(&project, json!({"auths": {&host: {"auth": LOGIN}}}));
        for arguments in commands {
            project.run(arguments).expect_code(0);
        }
    }
}

#[test]
fn broken_credential_helper_stops_only_a_request_that_needs_a_login() {
    let registry = start_memory_registry(BEARER_CHALLENGE, |request| {
        let is_read = request.starts_with("GET") || request.starts_with("HEAD");
        request.contains("Bearer private") || is_read && request.contains("Bearer public")
    });
    let project = Project::new();
    let host = format!("127.0.0.1:{}", registry.port);
    let tag = format!("{host}/team:v1");
    pack(&project, CRITERIA, "team.gate");
    log_in(&project, json!({"auths": {&host: {"auth": LOGIN}}}));
    project.run(&["bundle", "push", "team.gate", &tag]).expect_code(0);

    let path = format!("{}:{}", project.home.display(), std::env::var("PATH").unwrap());
    let run = |arguments: &[&str]| project.donegate(arguments).env("PATH", &path).run();
    for (name, script, cause) in [
        ("missing", None, "credentials cannot be read"),
        ("failing", Some("exit 1"), "docker-credential-failing failed"),
        ("empty", Some(r#"echo '{"Username": "", "Secret": ""}'"#), "refused access"),
    ] {
        log_in(&project, json!({"credsStore": name}));
        if let Some(script) = script {
            let helper = project.home.join(format!("docker-credential-{name}"));
            project.write_script(helper, format!("#!/bin/sh\ncat >/dev/null\n{script}\n"));
        }
        run(&["bundle", "pull", &tag]).expect_code(0);
        run(&["bundle", "push", "team.gate", &tag]).expect_code(3).expect_text(cause);
    }
}
