//! Seeded damage to valid inputs, for the runs that have no coverage to guide them.

use fastrand::Rng;

/// libFuzzer's dictionary: keywords, and values at and just past each limit.
const WORDS: &str = include_str!("../words.dict");

pub struct Mutator {
    random: Rng,
    words: Vec<&'static str>,
}

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            words: WORDS.lines().map(|line| line.trim_matches('"')).collect(),
        }
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.random.usize(..items.len())]
    }

    /// Damages about half of a script's calls, but no command's name.
    pub fn script(&mut self, script: &[u8]) -> Vec<u8> {
        let damage = |call: Vec<&[u8]>| {
            let name = if call[0] == b"RL.POLICY" { 2 } else { 1 };
            let mut call: Vec<_> = call.into_iter().map(<[u8]>::to_vec).collect();
            while call.len() > name && self.random.bool() {
                let place = self.random.usize(name..call.len());
                self.damage_call(&mut call, place);
            }
            call.join(&b' ')
        };
        let calls: Vec<_> = crate::calls(script).map(damage).collect();
        calls.join(&b'\n')
    }

    fn damage_call(&mut self, call: &mut Vec<Vec<u8>>, place: usize) {
        let word = self.words[self.random.usize(..self.words.len())];
        match self.random.u8(..8) {
            0 => drop(call.remove(place)),
            1 => call.insert(place, word.into()),
            2 => call.extend(["AT".into(), word.into()]),
            3 => {
                call[place] = self.bytes(&call[place]);
                // A new line would begin with a name that no test chose.
                call[place].retain(|&byte| byte != b'\n');
            }
            _ => call[place] = word.into(),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        while !bytes.is_empty() {
            let place = self.random.usize(..bytes.len());
            match self.random.u8(..9) {
                0 => bytes.truncate(place),
                1 => drop(bytes.remove(place)),
                2 => bytes.insert(place, self.random.u8(..)),
                // Makes the varint that starts here huge.
                3 => drop(bytes.splice(place..place, vec![0xff; self.random.usize(1..10)])),
                4 => bytes[place] = *self.pick(&[0, 1, 0x7f, 0x80, 0xff]),
                _ => bytes[place] ^= 1 << self.random.u8(..8),
            }
            if self.random.u8(..3) > 0 {
                break;
            }
        }
        bytes
    }
}
