//! An outcome as an HTTP status and headers.

use std::fmt::Write;

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use redis_rl_core::{Millis, Reason, Wait};

use crate::Outcome;

pub(crate) const RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
/// A structured field's integer has at most fifteen digits.
const LARGEST: u64 = 999_999_999_999_999;

fn seconds(millis: Millis) -> u64 {
    millis.0.div_ceil(1000)
}

impl Outcome {
    /// 200 or 429, or 503 when a kill switch or an outage refuses everyone.
    pub fn status(&self) -> StatusCode {
        match (self.allowed(), self.reason) {
            (true, _) => StatusCode::OK,
            (false, Reason::Mode) => StatusCode::SERVICE_UNAVAILABLE,
            (false, _) => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// [`write_headers`](Self::write_headers) into a new map.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.write_headers(&mut headers);
        headers
    }

    /// Sets `RateLimit-Policy` and `RateLimit`, with an item for each rule that is named by its
    /// place, and `Retry-After` if the call was denied and can pass later.
    ///
    /// ```text
    /// RateLimit-Policy: "1";q=100;w=60, "2";q=5000;w=86400
    /// RateLimit: "1";r=0;t=12, "2";r=4100;t=50000
    /// Retry-After: 12
    /// ```
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        if let (false, Wait::For(wait)) = (self.allowed(), self.decision.wait) {
            headers.insert(RETRY_AFTER, seconds(wait).max(1).into());
        }
        if self.rows.is_empty() {
            return;
        }
        // Under a ban or a kill switch the rules may have room, and yet nothing passes.
        let closed = !self.allowed() && self.reason != Reason::Limit;
        let (mut quotas, mut rests) = (String::with_capacity(32), String::with_capacity(32));
        for (row, place) in self.rows.iter().zip(1..) {
            let comma = if place > 1 { ", " } else { "" };
            let _ = write!(quotas, "{comma}\"{place}\";q={}", row.limit.min(LARGEST));
            // A window is in whole seconds; rounding it would misstate the rate.
            if row.period.0.is_multiple_of(1000) {
                let _ = write!(quotas, ";w={}", seconds(row.period));
            }
            let own = if closed { self.decision } else { row.decision };
            let refills = match own.wait {
                Wait::For(wait) if !own.allowed => wait,
                _ => own.reset,
            };
            let (rest, refills) = (own.remaining.min(LARGEST), seconds(refills));
            let _ = write!(rests, "{comma}\"{place}\";r={rest};t={refills}");
        }
        for (name, text) in [(RATELIMIT_POLICY, quotas), (RATELIMIT, rests)] {
            headers.insert(name, HeaderValue::try_from(text).expect("plain ASCII"));
        }
    }
}
