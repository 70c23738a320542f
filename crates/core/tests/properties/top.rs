//! The keys denied most. `Top` seeds its own hash, so these hold for any hash but by a vanishing
//! chance.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;
use redis_rl_core::Top;

proptest! {
    #![proptest_config(crate::seeded(20))]

    #[test]
    fn counts_are_sorted_and_never_too_high(keys in vec(prop_oneof![0..10_u16, 0..5000_u16], 0..4000), rotation in 0..4000_usize) {
        let (mut top, mut exact) = (Top::default(), HashMap::<_, u64>::new());
        for (index, key) in keys.into_iter().map(u16::to_be_bytes).enumerate() {
            if index == rotation {
                top.rotate();
            }
            top.count(&key);
            *exact.entry(key.to_vec()).or_default() += 1;
        }
        let most = top.most(usize::MAX);
        prop_assert!(most.is_sorted_by(|a, b| a.1 >= b.1));
        prop_assert_eq!(&top.most(3)[..], &most[..most.len().min(3)]);
        for (key, count) in most {
            prop_assert!(exact.remove(key) >= Some(count), "{key:?}");
        }
    }
}

#[test]
fn frequent_keys_stand_out_from_a_flood_of_others() {
    let mut top = Top::default();
    for number in 0..100_000_u32 {
        top.count(&number.to_be_bytes());
        for (key, every) in [("first", 10), ("second", 20), ("third", 50)] {
            if number % every == 0 {
                top.count(key.as_bytes());
            }
        }
    }
    let most = top.most(usize::MAX);
    assert!(most.len() <= 2048, "its memory is fixed");
    for (index, (key, exact)) in [("first", 10_000), ("second", 5000), ("third", 2000)]
        .into_iter()
        .enumerate()
    {
        assert_eq!(most[index].0, key.as_bytes());
        assert!(
            (exact * 9 / 10..=exact).contains(&most[index].1),
            "{:?}",
            most[index]
        );
    }
}

#[test]
fn a_key_is_forgotten_after_two_rotations() {
    let mut top = Top::default();
    top.count(b"key");
    top.rotate();
    top.count(b"key");
    for expected in [vec![(&b"key"[..], 2)], vec![(&b"key"[..], 1)], vec![]] {
        assert_eq!(top.most(10), expected);
        top.rotate();
    }
}

#[test]
fn long_names_are_cut_but_counted_apart() {
    let mut top = Top::default();
    for last in [1, 2, 2] {
        top.count(&[vec![b'x'; 100_000], vec![last]].concat());
    }
    assert_eq!(top.most(10), [(&[b'x'; 256][..], 2), (&[b'x'; 256][..], 1)]);
}
