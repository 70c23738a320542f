//! Charging for work whose size is known only afterwards.

use std::fmt;

use futures_util::future::join_all;
use redis_rl_core::{MAX_UNITS, Units};

use crate::booking::Booking;
use crate::call::{self, Receipt};
use crate::rules::has_lease;
use crate::{Charge, Client, Error, Outcome};

/// Charges that can still be corrected; see [`Client::estimate`].
///
/// If it is dropped unsettled, the estimates stand and its leases are released.
#[must_use = "the call may have been denied"]
pub struct Estimate {
    outcome: Outcome,
    bookings: Vec<Booking>,
}

impl Client {
    /// Makes all of `charges` or none, with a receipt to settle them by. The server decides them
    /// in every mode. A `LEASE` rule among them is held until then, or until its ttl has passed.
    ///
    /// ```no_run
    /// # use redis_rl_client::{Client, Error, Limiter};
    /// # async fn generate() -> u64 { 1350 }
    /// # async fn example(client: Client, calls: Limiter, tokens: Limiter) -> Result<(), Error> {
    /// let charges = [calls.charge("{acme}:rpm"), tokens.charge("{acme}:tpm").cost(4000)];
    /// let estimate = client.estimate(&charges).await?;
    /// if estimate.outcome().allowed() {
    ///     let used = generate().await;
    ///     estimate.settle(&[1, used]).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn estimate(&self, charges: &[Charge<'_>]) -> Result<Estimate, Error> {
        let (outcome, bookings) = call::decide(self.link(), charges, Receipt::Own).await?;
        Ok(Estimate { outcome, bookings })
    }
}

impl Estimate {
    /// The answer to the estimate. If it was denied, there is nothing to settle.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Corrects each charge to its `actual` cost, in the call's order, and releases leases.
    /// If Redis is away, that goes on in the background.
    pub async fn settle(mut self, actual: &[Units]) -> Result<(), Error> {
        let Some(first) = self.bookings.first() else {
            return Ok(());
        };
        if actual.len() != self.bookings.len() || actual.iter().any(|&cost| cost > MAX_UNITS) {
            let count = self.bookings.len();
            return Err(Error::input(format_args!(
                "settle takes a cost of at most 10^15 for each of {count} charges"
            )));
        }
        let deadline = first.engine.link.deadline();
        let each = self
            .bookings
            .iter()
            .map(|it| it.settle(Some(actual[it.index]), deadline));
        let settled = join_all(each).await;
        self.bookings.clear();
        settled.into_iter().collect()
    }

    /// Takes all the charges back.
    pub async fn cancel(self) -> Result<(), Error> {
        let nothing = vec![0; self.bookings.len()];
        self.settle(&nothing).await
    }
}

impl Drop for Estimate {
    fn drop(&mut self) {
        for booking in &self.bookings {
            if booking
                .engine
                .rules()
                .is_none_or(|rules| has_lease(&rules.policy))
            {
                booking.settle_later(None);
            }
        }
    }
}

impl fmt::Debug for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Estimate").field(&self.outcome).finish()
    }
}
