//! Every integer of every reply is the model's, in every mode and while the rules change.

use proptest::prelude::*;
use redis_rl_core::Algorithm::{Fixed, Leaky, Lease, Slide, Token};

use crate::call::Call;
use crate::keys::Pair;
use crate::script::{EVERY_VERB, one_key, several_keys};

fn agree(calls: &[Call]) {
    let mut pair = Pair::default();
    for call in calls {
        pair.run(call);
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn token_buckets(calls in one_key(Token, 3, EVERY_VERB)) {
        agree(&calls);
    }

    #[test]
    fn leaky_buckets(calls in one_key(Leaky, 3, EVERY_VERB)) {
        agree(&calls);
    }

    #[test]
    fn sliding_windows(calls in one_key(Slide, 3, EVERY_VERB)) {
        agree(&calls);
    }

    #[test]
    fn fixed_windows(calls in one_key(Fixed, 3, EVERY_VERB)) {
        agree(&calls);
    }

    #[test]
    fn leases(calls in one_key(Lease, 3, EVERY_VERB)) {
        agree(&calls);
    }

    #[test]
    fn several_rules_and_policies(calls in several_keys()) {
        agree(&calls);
    }
}
