//! Lua, Python and Node, each calling the module with its ordinary client.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};

use redis_rl_test_support::{Cluster, Server, workspace_root};

use crate::support::{Process, Request, example, nginx, service};

fn allows_five_an_hour(app: &Process, user: u8) {
    let request = Request::new(app.port(), "GET /").user(user);
    assert!(request.send().body.contains("hello"));
    assert_eq!(request.statuses(4), [200; 4]);
    request.send().assert_limited_for(3600);
}

/// Checks which protocol the connection that made the decisions speaks.
#[track_caller]
fn assert_speaks(server: &Server, protocol: u8) {
    let clients: String = server.client().query("CLIENT LIST");
    let app = clients.lines().find(|line| line.contains("cmd=rl.fixed"));
    let app = app.unwrap_or_else(|| panic!("{clients}"));
    assert!(app.contains(&format!("resp={protocol}")), "{app}");
}

fn python(environment: &[(&str, &str)]) -> Process {
    Process::start(|_, port| {
        let mut command = Command::new("uvicorn");
        command
            .args(["app:app", "--port", &port.to_string(), "--app-dir"])
            .arg(workspace_root().join("examples/python"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .envs(environment.iter().copied());
        command
    })
}

#[test]
#[ignore = "run by make test-examples"]
fn python_in_resp2_and_resp3() {
    for protocol in [2, 3] {
        let server = Server::start();
        let url = format!("{}?protocol={protocol}", server.url());
        let app = python(&[("REDIS_URL", &url)]);
        allows_five_an_hour(&app, 2);
        allows_five_an_hour(&app, 3);
        assert_speaks(&server, protocol);
    }
}

#[test]
#[ignore = "run by make test-examples"]
fn python_on_cluster() {
    let cluster = Cluster::start(3, 0);
    for (protocol, users) in [(2, 10..20), (3, 20..30)] {
        let owner = |user| cluster.owner(cluster.slot(&format!("web:127.0.0.{user}")));
        assert_eq!(users.clone().map(owner).collect::<BTreeSet<_>>().len(), 3);

        let url = format!("{}?protocol={protocol}", cluster.node(0).url());
        let app = python(&[("REDIS_URL", &url), ("REDIS_CLUSTER", "1")]);
        users.for_each(|user| allows_five_an_hour(&app, user));
        (0..3).for_each(|node| assert_speaks(cluster.node(node), protocol));
    }
}

#[test]
#[ignore = "run by make test-examples"]
fn node_in_resp2_and_resp3() {
    for protocol in [2, 3] {
        let server = Server::start();
        let app = Process::start(|_, port| {
            let mut command = Command::new("node");
            command
                .arg(workspace_root().join("examples/node/app.js"))
                .env("PORT", port.to_string())
                .env("REDIS_URL", server.url())
                .env("REDIS_PROTOCOL", protocol.to_string());
            command
        });
        allows_five_an_hour(&app, 2);
        allows_five_an_hour(&app, 3);
        assert_speaks(&server, protocol);
    }
}

#[test]
#[ignore = "run by make test-examples"]
fn lua_in_nginx() {
    let mut server = Server::start();
    let mut redis = server.client();
    redis.check("RL.POLICY SET web FIXED 5 1h", "OK");
    let service = service();
    let ports = [
        ("127.0.0.1:3000", &*service.addr()),
        ("6379", &*server.port().to_string()),
    ];
    let app = nginx(&example("lua/nginx.conf", &ports));
    allows_five_an_hour(&app, 2);
    allows_five_an_hour(&app, 3);

    redis.check("RL.POLICY SET web LEAKY 1 300ms CAPACITY 3", "OK");
    let request = Request::new(app.port(), "GET /");
    let start = Instant::now();
    assert_eq!(request.statuses(3), [200; 3]);
    assert!(start.elapsed() >= Duration::from_millis(590));

    redis.check("RL.POLICY MODE web deny", "OK");
    assert_eq!(request.status(), 503);
    redis.check("RL.POLICY MODE web allow", "OK");
    assert_eq!(request.status(), 200);

    server.kill();
    assert_eq!(request.status(), 503);
}
