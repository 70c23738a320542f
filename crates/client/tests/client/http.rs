//! Statuses, headers and the tower layer.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use http::request::Parts;
use http::{Request, Response};
use redis_rl_client::{Limiter, RateLimitLayer};
use redis_rl_test_support::Server;
use tower::{Layer, ServiceExt, service_fn};

use crate::common::*;

async fn hello(_: Request<()>) -> Result<Response<&'static str>, Infallible> {
    Ok(Response::new("hello"))
}

fn by_path(head: &Parts) -> String {
    head.uri.path().into()
}

async fn get(limiter: &Limiter, path: &str) -> Response<&'static str> {
    let service = RateLimitLayer::new(limiter.clone(), by_path).layer(service_fn(hello));
    service
        .oneshot(Request::get(path).body(()).unwrap())
        .await
        .unwrap()
}

/// A header, with the digits after `t=` left out: they run down.
fn header<B>(response: &Response<B>, name: &str) -> String {
    let text = response
        .headers()
        .get(name)
        .map_or("", |it| it.to_str().unwrap());
    let items = text
        .split(", ")
        .map(|item| item.split(";t=").next().unwrap());
    items.collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn the_layer_answers_429_with_the_headers() {
    let server = Server::start();
    server.client().check(
        "RL.POLICY SET p FIXED 1 1h AND TOKEN 50 1d CAPACITY 9",
        "OK",
    );
    let limiter = exact(&patient(&server.url()), "POLICY p");
    let first = get(&limiter, "/a").await;
    assert_eq!((first.status().as_u16(), *first.body()), (200, "hello"));
    assert_eq!(
        first.headers()["ratelimit-policy"],
        r#""1";q=1;w=3600, "2";q=50;w=86400"#
    );
    assert_eq!(
        first.headers()["ratelimit"],
        r#""1";r=0;t=3600, "2";r=8;t=1728"#
    );
    assert_eq!(header(&first, "retry-after"), "");

    let second = get(&limiter, "/a").await;
    assert_eq!((second.status().as_u16(), *second.body()), (429, ""));
    assert!((3590..=3600).contains(&header(&second, "retry-after").parse::<u32>().unwrap()));
    assert_eq!(header(&second, "ratelimit"), r#""1";r=0, "2";r=8"#);

    server.client().check("RL.POLICY MODE p deny", "OK");
    let shut = get(&limiter, "/b").await;
    assert_eq!(
        (shut.status().as_u16(), header(&shut, "retry-after")),
        (503, "".into())
    );
    assert_eq!(header(&shut, "ratelimit"), r#""1";r=0, "2";r=0"#);

    server.client().check("RL.POLICY DEL p", "1");
    assert_eq!(get(&limiter, "/b").await.status(), 500);
}

#[tokio::test]
async fn the_layer_holds_a_request_for_a_leaky_wait() {
    let server = Server::start();
    let limiter = exact(&patient(&server.url()), "LEAKY 1 100ms CAPACITY 9");
    let start = Instant::now();
    for _ in 0..4 {
        let response = get(&limiter, "/").await;
        assert_eq!(response.headers()["ratelimit-policy"], r#""1";q=1"#);
    }
    assert!(start.elapsed() >= Duration::from_millis(300));
}

#[tokio::test]
async fn an_outer_layer_leaves_an_inner_ones_headers() {
    let server = Server::start();
    let client = patient(&server.url());
    let inner = RateLimitLayer::new(exact(&client, "FIXED 0 1h"), by_path).layer(service_fn(hello));
    let outer = RateLimitLayer::new(exact(&client, "FIXED 7 1h"), |_: &Parts| "all").layer(inner);
    let response = outer.oneshot(Request::new(())).await.unwrap();
    assert_eq!(
        (response.status().as_u16(), header(&response, "ratelimit")),
        (429, r#""1";r=0"#.into())
    );
}
