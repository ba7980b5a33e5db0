//! Room for one timer in the front.

use std::mem;
use std::num::NonZeroU64;

use super::bucket::Timer;

/// It is no larger than a timer.
pub(super) enum Place<T> {
    Held(Timer<T>),
    /// Left by the timer with this arrival number, whose pending bit may still have to be cleared.
    Vacant(NonZeroU64),
}

impl<T> Place<T> {
    #[inline]
    pub fn timer(&self) -> Option<&Timer<T>> {
        match self {
            Self::Held(timer) => Some(timer),
            Self::Vacant(_) => None,
        }
    }

    #[inline]
    pub fn deadline_us(&self) -> u64 {
        self.timer()
            .expect("only held places are sorted")
            .deadline_us
    }

    #[inline]
    pub fn arrival(&self) -> NonZeroU64 {
        match *self {
            Self::Held(Timer { arrival, .. }) | Self::Vacant(arrival) => arrival,
        }
    }

    #[inline]
    pub fn take_if(&mut self, wanted: impl FnOnce(&Timer<T>) -> bool) -> Option<Timer<T>> {
        let arrival = self.timer().filter(|timer| wanted(timer))?.arrival;
        match mem::replace(self, Self::Vacant(arrival)) {
            Self::Held(timer) => Some(timer),
            Self::Vacant(_) => None,
        }
    }
}
