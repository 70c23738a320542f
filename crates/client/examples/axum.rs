//! An axum service that lets each address make five requests a minute.
//!
//! ```sh
//! cargo run -p redis-rl-client --example axum -- redis://127.0.0.1:6379 127.0.0.1:3000
//! curl -i http://127.0.0.1:3000/
//! ```

use std::net::SocketAddr;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::get;
use http::request::Parts;
use redis_rl_client::{Client, RateLimitLayer};
use tokio::net::TcpListener;

/// Behind a proxy every request has the proxy's address; key by the signed-in user there.
fn by_address(head: &Parts) -> String {
    let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
    format!("hello:{}", peer.expect("the server adds it").ip())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let mut args = std::env::args().skip(1);
    let url = args.next().unwrap_or("redis://127.0.0.1:6379".into());
    let address = args.next().unwrap_or("127.0.0.1:3000".into());

    let client = Client::builder(url).build()?;
    let limiter = client.limiter("SLIDE 5 1m".parse()?).build();
    let app = Router::new()
        .route("/", get("hello\n"))
        .layer(RateLimitLayer::new(limiter, by_address));

    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(
        listener,
        app.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .await?;
    Ok(())
}
