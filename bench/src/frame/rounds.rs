//! Fair figures from a noisy machine.

use std::time::Instant;

use anyhow::Result;

/// Measures each rival in turn, `rounds` times over, and gives each one's median figures.
///
/// Each round starts one rival later, so that none always follows the same neighbour.
///
/// # Errors
/// The first that `measure` gives.
pub fn interleave<R, const FIGURES: usize>(
    rounds: usize,
    rivals: &[R],
    mut measure: impl FnMut(&R) -> Result<[f64; FIGURES]>,
) -> Result<Vec<[f64; FIGURES]>> {
    let mut samples = vec![Vec::new(); rivals.len()];
    for round in 0..rounds {
        for turn in 0..rivals.len() {
            let rival = (round + turn) % rivals.len();
            samples[rival].push(measure(&rivals[rival])?);
        }
    }
    let medians = |samples: Vec<[f64; FIGURES]>| {
        std::array::from_fn(|figure| median(samples.iter().map(|sample| sample[figure])))
    };
    Ok(samples.into_iter().map(medians).collect())
}

/// The middle sample, or the mean of the middle two. There must be at least one.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2].midpoint(samples[(samples.len() - 1) / 2])
}

/// Times `work`, which handles `count` things, and gives their rate.
///
/// # Errors
/// The one that `work` gives.
pub fn per_second(count: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rivals_take_turns_and_an_outlier_does_not_count() {
        let mut order = String::new();
        let medians = interleave(3, &[('a', 1.0), ('b', 2.0)], |&(name, figure)| {
            order.push(name);
            Ok([if order.len() == 1 { 1e9 } else { figure }])
        });
        assert_eq!(medians.unwrap(), [[1.0], [2.0]]);
        assert_eq!(order, "abbaab");
    }
}
