//! The examples, as programs. `cargo test` builds them, unless it is told to build one test only.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use redis_rl_test_support::Server;

fn example(name: &str) -> Command {
    let tests = std::env::current_exe().unwrap();
    let mut command = Command::new(
        tests
            .ancestors()
            .nth(2)
            .unwrap()
            .join("examples")
            .join(name),
    );
    command.stdout(Stdio::piped());
    command
}

fn load(url: &str, mode: &str, rule: &str, seconds: &str) -> Command {
    let mut command = example("load");
    command.args(["--url", url, "--mode", mode, "--key", mode]);
    command.args([
        "--rule",
        rule,
        "--seconds",
        seconds,
        "--deadline-ms",
        "10000",
    ]);
    command
}

fn allowed(process: Child) -> u64 {
    let output = String::from_utf8(process.wait_with_output().unwrap().stdout).unwrap();
    let counts = output
        .lines()
        .last()
        .and_then(|line| line.strip_prefix("allowed="));
    let (allowed, _) = counts
        .and_then(|counts| counts.split_once(" denied="))
        .unwrap();
    allowed.parse().unwrap()
}

#[test]
fn four_loads_share_one_limit() {
    let server = Server::start();
    for (mode, admits) in [
        ("exact", 1000..=1000),
        ("prefetch", 950..=1000),
        ("report", 1000..=1400),
    ] {
        let start = |_| {
            load(&server.url(), mode, "FIXED 1000 1h", "1.5")
                .spawn()
                .unwrap()
        };
        let total: u64 = [0; 4].map(start).map(allowed).iter().sum();
        assert!(admits.contains(&total), "{mode}: {total}");
    }
}

/// A self-signed certificate for 127.0.0.1, after its key.
#[cfg(feature = "tls")]
fn certificate() -> Vec<u8> {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - \
                     -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                     -addext basicConstraints=CA:FALSE";
    let output = Command::new("openssl")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// The gate asks for the feature, so a run over the workspace has it.
#[cfg(feature = "tls")]
#[test]
fn tls_reaches_a_server_that_is_trusted_and_no_other() {
    let port = redis_rl_test_support::Port::reserve();
    let server = Server::builder()
        .file("cert.pem", certificate())
        .file("other.pem", certificate())
        .config(format!("tls-port {}", port.number()))
        .config("tls-cert-file cert.pem\ntls-key-file cert.pem\ntls-auth-clients no")
        .start();
    for (trusted, admits) in [("other.pem", 0), ("cert.pem", 5)] {
        let url = format!("rediss://127.0.0.1:{}", port.number());
        let mut command = load(&url, "exact", "FIXED 5 1h", "0.2");
        command.args(["--outage", "deny"]).stderr(Stdio::null());
        command
            .env("SSL_CERT_FILE", server.dir().join(trusted))
            .env_remove("SSL_CERT_DIR");
        assert_eq!(allowed(command.spawn().unwrap()), admits);
    }
}

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_axum_example_refuses_the_sixth_request() {
    let server = Server::start();
    let mut service = Service(
        example("axum")
            .args([&server.url(), "127.0.0.1:0"])
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(service.0.stdout.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    for status in ["200", "200", "200", "200", "200", "429"] {
        let mut stream = TcpStream::connect(line.strip_prefix("listening on ").unwrap()).unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert_eq!(response.split(' ').nth(1), Some(status), "{response}");
        assert!(
            response.contains("ratelimit-policy: \"1\";q=5;w=60"),
            "{response}"
        );
    }
}
