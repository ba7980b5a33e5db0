//! Figures for people: three significant digits and a fitting unit.

/// A time such as `12.3 µs`.
pub fn format_ns(ns: f64) -> String {
    scaled(ns, &[" ns", " µs", " ms", " s"])
}

/// A count such as `2.5M`.
pub fn format_count(count: f64) -> String {
    scaled(count, &["", "k", "M", "G"])
}

/// Each unit is a thousand of the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let digits = match value.abs() {
        99.95.. => format!("{value:.0}."),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    };
    let digits = digits.trim_end_matches('0').trim_end_matches('.');
    format!("{digits}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_no_idle_zeros() {
        assert_eq!(format_ns(0.0), "0 ns");
        assert_eq!(format_ns(100.0), "100 ns");
        assert_eq!(format_ns(999.9), "1 µs");
        assert_eq!(format_ns(12_340.0), "12.3 µs");
        assert_eq!(format_ns(3.6e12), "3600 s");
        assert_eq!(format_count(2_500_000.0), "2.5M");
        assert_eq!(format_count(10.0), "10");
    }
}
