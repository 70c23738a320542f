//! A tower layer that limits HTTP requests.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use crate::Limiter;
use crate::headers::RATELIMIT;

/// Charges each request one unit, under the key that a function makes from its head.
///
/// A denied request is answered with [`Outcome::status`](crate::Outcome::status) and an empty
/// body, and an [`Error`](crate::Error) with 500. An allowed one is held for a `LEAKY` wait.
/// Responses get the [headers](crate::Outcome::write_headers), unless an inner layer has set them.
///
/// ```no_run
/// use axum::{Router, routing::get};
/// use http::request::Parts;
/// use redis_rl_client::RateLimitLayer;
///
/// # fn example(limiter: redis_rl_client::Limiter) -> Router {
/// let by_path = RateLimitLayer::new(limiter, |head: &Parts| format!("path:{}", head.uri.path()));
/// Router::new().route("/", get("hello")).route_layer(by_path)
/// # }
/// ```
pub struct RateLimitLayer<F>(Arc<(Limiter, F)>);

impl<F> RateLimitLayer<F> {
    /// Give `key` a prefix of its own, so that a request cannot name another limit's key.
    pub fn new<K: AsRef<[u8]>>(limiter: Limiter, key: F) -> Self
    where
        F: Fn(&Parts) -> K,
    {
        Self(Arc::new((limiter, key)))
    }
}

impl<F> Clone for RateLimitLayer<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S, F> Layer<S> for RateLimitLayer<F> {
    type Service = RateLimit<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        RateLimit { inner, layer }
    }
}

/// The service that a [`RateLimitLayer`] makes.
pub struct RateLimit<S, F> {
    inner: S,
    layer: RateLimitLayer<F>,
}

impl<S: Clone, F> Clone for RateLimit<S, F> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

fn empty<B: Default>(status: StatusCode) -> Response<B> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

impl<S, F, K, In, Out> Service<Request<In>> for RateLimit<S, F>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    F: Fn(&Parts) -> K + Send + Sync + 'static,
    K: AsRef<[u8]> + Send + 'static,
    In: Send + 'static,
    Out: Default,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Out>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The service that was polled is the one that is ready.
        let fresh = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, fresh);
        let shared = self.layer.0.clone();
        let (head, body) = request.into_parts();
        let key = (shared.1)(&head);
        Box::pin(async move {
            let limiter = &shared.0;
            let outcome = match limiter.charge(&key).check().await {
                Ok(outcome) => outcome,
                Err(error) => {
                    tracing::error!(limit = %limiter.limit(), %error, "cannot limit a request");
                    return Ok(empty(StatusCode::INTERNAL_SERVER_ERROR));
                }
            };
            if !outcome.hold().is_zero() {
                tokio::time::sleep(outcome.hold()).await;
            }
            let mut response = if outcome.allowed() {
                inner.call(Request::from_parts(head, body)).await?
            } else {
                empty(outcome.status())
            };
            if !response.headers().contains_key(RATELIMIT) {
                outcome.write_headers(response.headers_mut());
            }
            Ok(response)
        })
    }
}
