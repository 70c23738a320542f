//! nginx and Traefik in front of the gate.

use std::fs;
use std::process::Command;

use redis_rl_test_support::{Server, wait_until};

use crate::support::{Gate, Process, Reply, Request, example, keys, nginx, service};

#[derive(Clone, Copy)]
enum Gateway {
    Nginx,
    Traefik,
}

/// A gateway with a gate of its own.
struct Site {
    gateway: Process,
    gate: Gate,
    _service: Process,
}

impl Site {
    /// `more` is added to the example's gate.toml.
    fn start(kind: Gateway, server: &Server, more: &str) -> Self {
        let file = match kind {
            Gateway::Nginx => "nginx/gate.toml",
            Gateway::Traefik => "traefik/gate.toml",
        };
        let settings = example(file, &[("listen =", "#"), ("redis =", "#")]);
        let gate = Gate::start(server, &(settings + more));
        let service = service();
        let ports = [
            ("127.0.0.1:8080", &*gate.process.addr()),
            ("127.0.0.1:3000", &*service.addr()),
        ];
        let gateway = match kind {
            Gateway::Nginx => nginx(&example("nginx/nginx.conf", &ports)),
            Gateway::Traefik => traefik(&example("traefik/routes.yml", &ports)),
        };
        Self {
            gateway,
            gate,
            _service: service,
        }
    }

    /// A request from an end user, whose address is not the gateway's.
    fn request(&self, line: &str) -> Request {
        Request::new(self.gateway.port(), line).user(2)
    }

    fn login(&self) -> Request {
        self.request("POST /login").body("name=a")
    }
}

fn traefik(routes: &str) -> Process {
    let traefik = Process::start(|dir, port| {
        let port = [("127.0.0.1:8000", &*format!("127.0.0.1:{port}"))];
        let config = example("traefik/traefik.yml", &port);
        fs::write(dir.join("traefik.yml"), config).unwrap();
        fs::write(dir.join("routes.yml"), routes).unwrap();
        let mut command = Command::new("traefik");
        command.args(["--configFile", "traefik.yml"]);
        command
    });
    let probe = Request::new(traefik.port(), "GET /").user(9);
    wait_until("Traefik has its routes", || probe.status() != 404);
    traefik
}

fn is_from_the_gate(reply: &Reply) -> bool {
    reply.header("RateLimit").is_some()
}

fn the_end_user_sees_429_and_the_headers(kind: Gateway) {
    let server = Server::start();
    let site = Site::start(kind, &server, "");
    let first = site.login().send();
    assert_eq!((first.status, &*first.body), (200, "hello"));
    // Traefik hands on the gate's headers with a refusal only.
    assert_eq!(is_from_the_gate(&first), matches!(kind, Gateway::Nginx));
    assert_eq!(site.login().statuses(4), [200; 4]);

    let sixth = site.login().send();
    sixth.assert_limited_for(900);
    assert!(sixth.header("RateLimit").unwrap().contains("\"2\";r=0"));
    let policies = sixth.header("RateLimit-Policy").unwrap();
    assert!(policies.contains("\"2\";q=5;w=900"), "{policies}");
    assert_eq!(site.request("GET /login").status(), 200);
    assert_eq!(site.login().user(3).status(), 200);
}

fn a_flood_stops_at_the_first_layer(kind: Gateway) {
    let server = Server::start();
    let site = Site::start(kind, &server, "");
    let checks = || site.gate.checks("allowed") + site.gate.checks("limited");
    let before = checks();

    let flood: Vec<_> = (0..400).map(|_| site.request("GET /").start()).collect();
    let replies = flood.into_iter().map(Reply::read);
    let stopped = replies.filter(|reply| reply.status == 429 && !is_from_the_gate(reply));
    let stopped = stopped.count() as u64;
    assert!(stopped >= 200, "{stopped} of 400 were stopped");
    assert_eq!(checks() - before, 400 - stopped);
}

fn two_gateways_share_one_exact_limit(kind: Gateway) {
    let server = Server::start();
    let sites = [(); 2].map(|()| Site::start(kind, &server, ""));
    let logins: Vec<_> = (0..30).map(|n| sites[n % 2].login().start()).collect();
    let replies: Vec<_> = logins.into_iter().map(Reply::read).collect();
    let (allowed, refused): (Vec<_>, _) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(allowed.len(), 5);
    assert!(refused.into_iter().all(is_from_the_gate));
}

fn limits_hold_while_redis_is_stopped(kind: Gateway) {
    let mut server = Server::start();
    let strict = "[[limit]]\npath = '/pay'\nkey = '{ip}'\nrule = 'FIXED 9 1h'\noutage = 'deny'";
    let mut site = Site::start(kind, &server, strict);
    assert_eq!(site.login().statuses(3), [200; 3]);

    server.kill();
    assert_eq!(site.login().statuses(3), [200, 200, 429]);
    assert_eq!(site.request("GET /").status(), 200);
    assert_eq!(site.request("GET /pay").status(), 503);

    // Without the gate nothing passes.
    site.gate.process.signal(rustix::process::Signal::TERM);
    site.gate.process.wait();
    assert_eq!(site.request("GET /").status(), 500);
}

fn the_end_user_cannot_describe_its_own_request(kind: Gateway) {
    let server = Server::start();
    let closed = "[[limit]]\nhost = 'closed.example'\nkey = 'all'\nrule = 'FIXED 0 1h'";
    let site = Site::start(kind, &server, closed);
    assert_eq!(site.login().statuses(5), [200; 5]);
    let closed = site.request("GET /").host("Closed.Example.:80").user(3);

    for (name, value) in [
        ("X-Forwarded-For", "192.0.2.1"),
        ("X-Real-IP", "192.0.2.1"),
        ("Forwarded", "for=192.0.2.1;host=open.example"),
        ("X-Forwarded-Method", "GET"),
        ("X-Original-Method", "GET"),
        ("X-Forwarded-Uri", "/"),
        ("X_Forwarded_Uri", "/"),
        ("X-Original-URI", "/"),
        ("X-Forwarded-Host", "open.example"),
        ("Connection", "X-Forwarded-For, X-Forwarded-Uri"),
    ] {
        for request in [site.login(), closed.clone()] {
            let reply = request.header(name, value).send();
            assert!(reply.status == 429 && is_from_the_gate(&reply), "{name}");
        }
    }
    for path in [
        "//login",
        "/x/../login",
        "/%6cogin",
        "/LOGIN/?x",
        "http://localhost/login",
    ] {
        let reply = site.request(&format!("POST {path}")).body("").send();
        assert!(reply.status == 429 && is_from_the_gate(&reply), "{path}");
    }
    assert!(!keys(&server).concat().contains("192.0.2.1"));
}

fn other_answers_reach_the_end_user(kind: Gateway) {
    let server = Server::start();
    let mut redis = server.client();
    redis.check("RL.POLICY SET api FIXED 1 1h", "OK");
    let api = "[[limit]]\npath = '/api'\nkey = '{header:X-Api-Key}'\npolicy = 'api'";
    let site = Site::start(kind, &server, api);
    let with = |key| site.request("GET /api").header("X-Api-Key", key);

    assert_eq!(["a", "a", "b"].map(|it| with(it).status()), [200, 429, 200]);
    assert_eq!(with("a").header("X-Api-Key", "c").status(), 400);
    redis.check("RL.POLICY MODE api deny", "OK");
    assert_eq!(with("c").status(), 503);
    redis.check("RL.POLICY DEL api", "1");
    assert_eq!(with("c").status(), 500);
}

macro_rules! under_each_gateway {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            #[ignore = "run by make test-examples"]
            fn nginx() {
                super::$test(super::Gateway::Nginx);
            }

            #[test]
            #[ignore = "run by make test-examples"]
            fn traefik() {
                super::$test(super::Gateway::Traefik);
            }
        }
    )*};
}

under_each_gateway!(
    the_end_user_sees_429_and_the_headers,
    a_flood_stops_at_the_first_layer,
    two_gateways_share_one_exact_limit,
    limits_hold_while_redis_is_stopped,
    the_end_user_cannot_describe_its_own_request,
    other_answers_reach_the_end_user
);
