#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tourbillon_fuzz::segments::check(input));
