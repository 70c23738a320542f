#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    redis_rl_fuzzing::encoding(input);
});
