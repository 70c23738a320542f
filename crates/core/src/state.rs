//! All that one key holds, and the two steps on it: decide, then commit.

use std::borrow::Cow;

use crate::account::{Account, Accounts};
use crate::algorithm::bucket::Bucket;
use crate::change::{AccountEdit, Change, Edits};
use crate::clock::Clock;
use crate::meter::{self, Meter, Usage};
use crate::signature::Signature;
use crate::{Algorithm, Decision, MAX_RULES, Request, Rule, Span, Time, Unfit, When};

/// A key's usage, receipts and bans. The default is a key that does not exist.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub(crate) clock: Clock,
    pub(crate) body: Body,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Body {
    #[default]
    Empty,
    Plain(Meter),
    /// At most [`MAX_RULES`], each for another policy.
    Policies(Accounts),
}

/// Ended usage that a change took out of a key. It may be large, so a server can free it elsewhere.
#[derive(Debug, Default)]
pub struct Discarded(Vec<Meter>);

impl Discarded {
    pub(crate) fn extend(&mut self, meters: impl IntoIterator<Item = (Signature, Meter)>) {
        let large = meters
            .into_iter()
            .map(|(_, meter)| meter)
            .filter(|m| m.allocations() > 0);
        self.0.extend(large);
    }

    /// About how many allocations dropping it frees.
    #[inline]
    pub fn allocations(&self) -> usize {
        self.0.iter().map(Meter::allocations).sum()
    }
}

impl State {
    /// A token bucket whose usage at `when` is what `rule` drains by `ends`.
    pub fn draining(rule: &Rule, ends: Time, when: When) -> Self {
        let clock = Clock::default().advance(when);
        let usage = Usage::Token(Bucket::draining(rule, clock.now, ends));
        Self {
            clock,
            body: Body::Plain(Meter {
                usage,
                receipts: None,
            }),
        }
    }

    /// Decides `request` under `rule`. Nothing is charged until the change is applied.
    #[inline(always)]
    pub fn decide<'a>(
        &self,
        rule: &Rule,
        request: &Request<'a>,
    ) -> Result<(Decision, Option<Change<'a>>), Unfit> {
        check_id(rule, request)?;
        let clock = self.clock.advance(request.when);
        let outcome = meter::decide(self.meter(rule.algorithm())?, rule, request, clock);
        let edits = if outcome.edit.is_empty() {
            Edits::None
        } else {
            Edits::Plain(rule.algorithm(), outcome.edit)
        };
        Ok((
            outcome.decision,
            self.change(clock, edits).filter(|_| !request.peek),
        ))
    }

    /// The change that releases the live leases of `id`, under whatever policy; `None` if it has none.
    pub fn release(&self, id: &[u8], when: When) -> Result<Option<Change<'static>>, Unfit> {
        let clock = self.clock.advance(when);
        let in_account = |account: &Account| {
            let releases = account
                .meters
                .iter()
                .filter_map(|(signature, meter)| Some((*signature, meter.release(id, clock.now)?)));
            let meters: Vec<_> = releases.collect();
            let policy = Cow::Owned(account.policy.to_vec());
            (!meters.is_empty()).then_some(AccountEdit {
                policy,
                ban: None,
                meters,
            })
        };
        let edits = if let Body::Policies(accounts) = &self.body {
            let edits: Vec<_> = accounts.iter().filter_map(in_account).collect();
            (!edits.is_empty()).then_some(Edits::Policies(edits))
        } else {
            let edit = self
                .meter(Algorithm::Lease)?
                .and_then(|meter| meter.release(id, clock.now));
            edit.map(|edit| Edits::Plain(Algorithm::Lease, edit))
        };
        Ok(edits.map(|edits| Change { clock, edits }))
    }

    /// The change that bans the key under `policy` for `length`. A length of zero lifts a ban.
    pub fn ban<'a>(
        &self,
        policy: &'a [u8],
        length: Span,
        when: When,
    ) -> Result<Option<Change<'a>>, Unfit> {
        let clock = self.clock.advance(when);
        let banned = self
            .account(policy)?
            .is_some_and(|account| clock.now < account.ban);
        let ban = (banned || !length.is_zero()).then(|| clock.now + length);
        self.change_account(
            clock,
            AccountEdit {
                policy: policy.into(),
                ban,
                meters: Vec::new(),
            },
        )
    }

    /// Commits a change. It fails, and does nothing, if the change is for another kind of key.
    #[inline(always)]
    pub fn apply(&mut self, change: &Change<'_>) -> Result<Discarded, Unfit> {
        if let Body::Empty = self.body {
            self.body = match change.edits {
                Edits::None => return Ok(Discarded::default()),
                Edits::Plain(algorithm, _) => Body::Plain(Meter::new(algorithm)),
                Edits::Policies(_) => Body::Policies(Accounts::new()),
            };
        }
        let now = change.clock.now;
        let mut discarded = Discarded::default();
        match (&mut self.body, &change.edits) {
            (_, Edits::None) => {}
            (Body::Plain(meter), Edits::Plain(algorithm, edit))
                if meter.algorithm() == *algorithm =>
            {
                meter.apply(edit, now);
            }
            (Body::Policies(accounts), Edits::Policies(edits)) => {
                discarded = apply_to_accounts(accounts, edits, now);
            }
            _ => return Err(Unfit::WrongType),
        }
        self.clock = change.clock;
        Ok(discarded)
    }

    /// The algorithm of a key that is not under policies.
    pub fn algorithm(&self) -> Option<Algorithm> {
        match &self.body {
            Body::Plain(meter) => Some(meter.algorithm()),
            _ => None,
        }
    }

    /// Whether nothing was ever applied to it.
    pub fn is_empty(&self) -> bool {
        matches!(self.body, Body::Empty)
    }

    /// How long after its last change the key's usage, receipts and bans have all ended.
    #[inline]
    pub fn lifetime(&self) -> Span {
        let ends = match &self.body {
            Body::Empty => None,
            Body::Plain(meter) => Some(meter.ends()),
            Body::Policies(accounts) => accounts.iter().map(Account::ends).max(),
        };
        ends.unwrap_or(Time::ZERO) - self.clock.now
    }

    #[inline]
    pub(crate) fn meter(&self, algorithm: Algorithm) -> Result<Option<&Meter>, Unfit> {
        match &self.body {
            Body::Empty => Ok(None),
            Body::Plain(meter) if meter.algorithm() == algorithm => Ok(Some(meter)),
            _ => Err(Unfit::WrongType),
        }
    }

    pub(crate) fn accounts(&self) -> &[Account] {
        match &self.body {
            Body::Policies(accounts) => accounts,
            _ => &[],
        }
    }

    pub(crate) fn account(&self, policy: &[u8]) -> Result<Option<&Account>, Unfit> {
        match &self.body {
            Body::Plain(_) => Err(Unfit::WrongType),
            _ => Ok(self
                .accounts()
                .iter()
                .find(|account| *account.policy == *policy)),
        }
    }

    pub(crate) fn meters(&self) -> impl Iterator<Item = &Meter> {
        let plain = match &self.body {
            Body::Plain(meter) => Some(meter),
            _ => None,
        };
        let in_accounts = self.accounts().iter().flat_map(|account| &account.meters);
        plain.into_iter().chain(in_accounts.map(|(_, meter)| meter))
    }

    /// With nothing to edit there is still a change if the clock has stepped back: unless the key
    /// notes that, it stands still until the clock has caught up.
    #[inline]
    pub(crate) fn change<'a>(&self, clock: Clock, edits: Edits<'a>) -> Option<Change<'a>> {
        let changed = !matches!(edits, Edits::None) || clock.skew != self.clock.skew;
        changed.then_some(Change { clock, edits })
    }

    pub(crate) fn change_account<'a>(
        &self,
        clock: Clock,
        edit: AccountEdit<'a>,
    ) -> Result<Option<Change<'a>>, Unfit> {
        if edit.ban.is_none() && edit.meters.is_empty() {
            return Ok(self.change(clock, Edits::None));
        }
        let in_the_way =
            |other: &Account| *other.policy != *edit.policy && clock.now < other.ends();
        if self.accounts().len() == MAX_RULES && self.accounts().iter().all(in_the_way) {
            return Err(Unfit::TooManyPolicies);
        }
        Ok(self.change(clock, Edits::Policies(vec![edit])))
    }
}

#[inline]
pub(crate) fn check_id(rule: &Rule, request: &Request<'_>) -> Result<(), Unfit> {
    let missing = rule.algorithm() == Algorithm::Lease && request.id.is_none() && !request.peek;
    if missing {
        Err(Unfit::LeaseNeedsId)
    } else {
        Ok(())
    }
}

#[inline(never)]
fn apply_to_accounts(accounts: &mut Accounts, edits: &[AccountEdit<'_>], now: Time) -> Discarded {
    let mut discarded = Discarded::default();
    for edit in edits {
        let known = accounts
            .iter()
            .position(|account| *account.policy == *edit.policy);
        let index = known.unwrap_or_else(|| {
            accounts.reserve_exact(1);
            accounts.push(Account::new(&edit.policy));
            accounts.len() - 1
        });
        accounts[index].apply(edit, now, &mut discarded);
    }
    while let Some(ended) = accounts.iter().position(|account| account.ends() <= now) {
        discarded.extend(accounts.remove(ended).meters);
    }
    // Deciding never asks for more; a forged change may.
    accounts.truncate(MAX_RULES);
    discarded
}
