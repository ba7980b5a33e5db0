//! The fuzz targets. Each `check` takes any bytes, and panics if the code under test is at fault.

pub mod headers;
pub mod segments;
pub mod state;

/// Cuts an input into pieces, each of which follows a byte that gives its length.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = usize::from(*input.split_off_first()?);
        input.split_off(..len.min(input.len()))
    })
}
