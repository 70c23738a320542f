//! Writes the valid inputs that libFuzzer starts from into `DIR/arguments` and `DIR/encoding`.

use std::path::PathBuf;
use std::{env, fs, io};

use redis_rl_fuzzing::{payloads, scripts};

fn main() -> io::Result<()> {
    let corpus = PathBuf::from(env::args_os().nth(1).expect("usage: write-corpus DIR"));
    let scripts = scripts().map(<[u8]>::to_vec).collect();
    for (target, inputs) in [("arguments", scripts), ("encoding", payloads().all())] {
        fs::create_dir_all(corpus.join(target))?;
        for (number, input) in inputs.iter().enumerate() {
            fs::write(corpus.join(format!("{target}/seed-{number}")), input)?;
        }
    }
    Ok(())
}
