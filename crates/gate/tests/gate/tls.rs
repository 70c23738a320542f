//! `rediss://`.

use std::process::Command;

use redis_rl_test_support::{Port, Server};
use tempfile::TempDir;

use crate::support::{Gate, PROGRAM, keys};

#[test]
fn it_speaks_tls_to_a_server_that_it_trusts_and_to_no_other() {
    let dir = TempDir::new().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    let made = openssl.args(request.split(' ')).current_dir(&dir).output();
    assert!(made.unwrap().status.success());
    let (port, files) = (Port::reserve(), dir.path().display());
    let port = port.number();
    let config = format!(
        "tls-port {port}\ntls-auth-clients no\ntls-cert-file {files}/cert\ntls-key-file {files}/key"
    );
    let server = Server::builder().config(config).start();
    let url = format!("rediss://127.0.0.1:{port}");
    let limit = "[[limit]]\nkey = '{ip}'\nrule = 'FIXED 1 1h'\noutage = 'deny'";

    assert_eq!(Gate::start_on(&url, limit).check().status(), 503);
    assert_eq!(keys(&server).len(), 0);

    let mut trusting = Command::new(PROGRAM);
    trusting.env("SSL_CERT_FILE", dir.path().join("cert"));
    let gate = Gate::start_as(trusting, &url, limit);
    assert_eq!(gate.check().statuses(2), [200, 429]);
}
