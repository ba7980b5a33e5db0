//! Lag histograms as text, `.hgrm` and SVG, for the bench and the simulator.
//!
//! ```
//! use tourbillon_lag::{Lags, Plot};
//!
//! let mut lags = Lags::new();
//! lags.record_ns(1_500);
//! assert_eq!(lags.at_ns(0.5), 1_500);
//! println!("{lags}");
//! let svg = Plot::percentiles("Extra lag", [("wheel", lags)]).svg();
//! assert!(svg.starts_with("<svg"));
//! ```

mod lags;
mod number;
mod plot;

pub use lags::Lags;
pub use number::{format_count, format_ns};
pub use plot::Plot;
