//! Faults that are errors, and never an outage to fail open on.

use redis_rl_client::{Client, Error, Limit, Limiter, Mode, Outage, check_url};
use redis_rl_test_support::Server;

use crate::common::*;

fn fails_open(client: &Client, limit: &str, mode: Mode) -> Limiter {
    let limiter = client.limiter(limit.parse().unwrap()).mode(mode);
    limiter.on_outage(Outage::Allow).build()
}

/// The error that calls go on getting, in every mode.
async fn refusal(url: &str, limit: &str, key: &str) -> Error {
    let (client, mut errors) = (patient(url), Vec::new());
    for mode in MODES {
        let limiter = fails_open(&client, limit, mode);
        for _ in 0..10 {
            errors.push(limiter.check(key).await.unwrap_err());
        }
    }
    errors.dedup();
    assert_eq!(errors.len(), 1, "{errors:?}");
    errors.remove(0)
}

#[tokio::test]
async fn a_servers_refusal_is_an_error() {
    let server = Server::start();
    let (url, mut admin) = (server.url(), server.client());
    admin.check("SET text hello", "OK");
    admin.check("ACL SETUSER narrow on >secret ~own:* +@all", "OK");
    let user = |password| format!("redis://narrow:{password}@{}", server.addr());
    assert!(matches!(
        refusal(&url, "POLICY nothing", "k").await,
        Error::NoPolicy(_)
    ));
    assert!(matches!(
        refusal(&url, "FIXED 5 1h", "text").await,
        Error::WrongType(_)
    ));
    for url in [user("secret"), user("mistaken")] {
        let error = refusal(&url, "FIXED 5 1h", "k").await;
        assert!(matches!(error, Error::NoPermission(_)), "{error}");
    }
    assert!(Client::connect(user("secret")).await.is_ok());
    assert!(matches!(
        Client::connect(user("mistaken")).await,
        Err(Error::NoPermission(_))
    ));
    let error = refusal(&format!("{url}/99"), "FIXED 5 1h", "k").await;
    assert!(matches!(error, Error::Server(_)), "{error}");
    admin.check("CONFIG SET maxmemory 1", "OK");
    assert!(
        refusal(&url, "FIXED 5 1h", "k")
            .await
            .to_string()
            .contains("OOM")
    );
    admin.check("CONFIG SET requirepass sesame", "OK");
    assert!(matches!(
        refusal(&url, "FIXED 5 1h", "k").await,
        Error::NoPermission(_)
    ));
}

#[tokio::test]
async fn a_missing_module_is_an_error() {
    let server = Server::builder().without_module().start();
    for limit in ["FIXED 5 1h", "POLICY p"] {
        assert_eq!(refusal(&server.url(), limit, "k").await, Error::NoModule);
    }
    assert_eq!(
        Client::connect(server.url()).await.unwrap_err(),
        Error::NoModule
    );
}

#[tokio::test]
async fn a_fault_that_background_work_meets_reaches_the_callers() {
    let server = Server::start();
    let client = patient(&server.url());
    for mode in MODES {
        server
            .client()
            .check("RL.POLICY SET p FIXED 1000000000 1h", "OK");
        for (limit, fault) in [
            ("FIXED 1000000000 1h", "SET k text"),
            ("POLICY p", "RL.POLICY DEL p"),
        ] {
            let limiter = fails_open(&client, limit, mode);
            admitted(&limiter, "k", 100).await;
            server.client().run(fault);
            eventually("a call fails", async || limiter.check("k").await.is_err()).await;
            client.flush().await;
            server.client().check("DEL k", "1");
        }
    }
}

#[tokio::test]
async fn a_malformed_call_is_refused_also_in_an_outage() {
    let mut server = Server::start();
    server.kill();
    let client = patient(&server.url());
    let (fixed, lease) = (exact(&client, "FIXED 5 1h"), exact(&client, "LEASE 5 1h"));
    let foreign = exact(&patient(&server.url()), "FIXED 5 1h");
    let keys: Vec<_> = (0..33).map(|key| key.to_string()).collect();
    let many: Vec<_> = keys.iter().map(|key| fixed.charge(key)).collect();
    for (charges, complaint) in [
        (&[][..], "1 to 32"),
        (&many, "1 to 32"),
        (&[fixed.charge("k"), fixed.charge("k")], "named twice"),
        (&[fixed.charge("k").cost(u64::MAX)], "10^15"),
        (&[lease.charge("k")], "needs a holder"),
        (&[foreign.charge("k")], "come from the client"),
    ] {
        let error = client.check_all(charges).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
    assert!(client.check_once("", &many[..1]).await.is_err());
    assert!(fixed.charge("k").lease().await.is_err());
    assert!(matches!(
        client.policies().list().await,
        Err(Error::Unavailable(_))
    ));
    assert!(matches!(client.ready().await, Err(Error::Unavailable(_))));
}

#[test]
fn urls_and_settings_are_checked_without_a_server() {
    for url in [
        " redis://127.0.0.1\n",
        "redis://user:p%40ss@[::1]:6380/2",
        "unix:///run/redis.sock",
        "redis+unix:///run/redis.sock",
        "redis+cluster://:sesame@127.0.0.1:7000, [::1]:7001",
        "redis+sentinel://u:sesame@127.0.0.1,[::1]:26380/limits/1?sentinel_password=x",
    ] {
        assert_eq!(check_url(url), Ok(()), "{url}");
    }
    for url in [
        "127.0.0.1:6379",
        "http://:sesame@127.0.0.1",
        "redis://:sesame@127.0.0.1:port",
        "redis+cluster://:sesame@",
        "redis+sentinel://:sesame@127.0.0.1",
        "redis+sentinel://127.0.0.1/limits?password=sesame",
    ] {
        let message = check_url(url).unwrap_err().to_string();
        assert!(
            message.contains("redis://host:6379") && !message.contains("sesame"),
            "{message}"
        );
    }
    assert!(
        Client::builder("redis://127.0.0.1:1")
            .build()
            .unwrap_err()
            .to_string()
            .contains("Tokio")
    );
    assert_eq!(
        check_url("rediss://127.0.0.1").is_ok(),
        cfg!(feature = "tls")
    );
    assert_eq!(" Prefetch".parse(), Ok(Mode::Prefetch));
    assert!(
        "open"
            .parse::<Outage>()
            .unwrap_err()
            .to_string()
            .contains("local, allow, deny")
    );
    assert_eq!(
        " policy  a b ".parse::<Limit>().unwrap().to_string(),
        "POLICY a b"
    );
    assert!("POLICY".parse::<Limit>().is_err());
}
