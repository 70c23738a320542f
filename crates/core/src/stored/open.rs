//! The two steps, decide and commit, on a state that is stored.

use super::Stored;
use crate::{Change, Discarded, Span, State, Unfit};

/// A stored state, or the lack of one, opened for one call.
pub struct Open<'s> {
    home: Option<&'s mut Stored>,
    unpacked: State,
}

/// What is left to do after a commit.
pub struct Committed {
    /// The value to store, if there was none.
    pub created: Option<Stored>,
    /// See [`State::lifetime`].
    pub lifetime: Span,
    pub discarded: Discarded,
}

impl<'s> Open<'s> {
    #[inline(always)]
    pub fn new(home: Option<&'s mut Stored>) -> Self {
        let unpacked = home.as_deref().map(Stored::unpack).unwrap_or_default();
        Self { home, unpacked }
    }

    /// A state that is not stored yet.
    pub fn unsaved(state: State) -> Self {
        Self {
            home: None,
            unpacked: state,
        }
    }

    #[inline(always)]
    pub fn state(&self) -> &State {
        match &self.home {
            Some(Stored::Whole(state)) => state,
            _ => &self.unpacked,
        }
    }

    #[inline(always)]
    pub fn commit(self, change: &Change<'_>) -> Result<Committed, Unfit> {
        let Self { home, mut unpacked } = self;
        if let Some(Stored::Whole(state)) = home {
            let discarded = apply_to_whole(state, change)?;
            return Ok(Committed {
                created: None,
                lifetime: state.lifetime(),
                discarded,
            });
        }
        let discarded = unpacked.apply(change)?;
        let lifetime = unpacked.lifetime();
        let mut created = None;
        match home {
            Some(home) => home.replace(unpacked),
            None if unpacked.is_empty() => {}
            None => created = Some(unpacked.into()),
        }
        Ok(Committed {
            created,
            lifetime,
            discarded,
        })
    }
}

#[inline(never)]
fn apply_to_whole(state: &mut State, change: &Change<'_>) -> Result<Discarded, Unfit> {
    state.apply(change)
}
