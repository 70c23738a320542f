//! A server older than 7.0.5 is told why the module does not load, and comes to no harm.

use redis_rl_test_support::{Builder, Server, module_path};

/// Such a server does not know the `enable-…` settings that the tests use.
fn old_server() -> Builder {
    let without_new_settings = r#"grep -v ^enable- "$1" >old.conf && exec "$0" old.conf"#;
    Server::builder().wrapper(["sh", "-c", without_new_settings])
}

#[test]
#[ignore = "needs RL_SERVER to be Redis 6, as in `make test-matrix`"]
fn loading_at_start_names_the_version_needed() {
    let log = old_server().try_start().err().expect("no start");
    assert!(log.contains("7.0.5"), "{log}");
    assert!(!log.contains("BUG REPORT"), "{log}");
}

#[test]
#[ignore = "needs RL_SERVER to be Redis 6, as in `make test-matrix`"]
fn loading_into_a_running_server_leaves_it_serving() {
    let server = old_server().without_module().start();
    let mut client = server.client();
    client.check("SET a 1", "OK");
    client.check(&format!("MODULE LOAD '{}'", module_path().display()), "ERR");
    assert!(server.log().contains("7.0.5"), "{}", server.log());
    client.check("RL.TOKEN k 1 1s", "ERR unknown command");
    client.check("DEBUG RELOAD", "OK");
    client.check("GET a", "1");
}
