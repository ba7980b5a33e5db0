use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::machine::Handout;
use super::shared::Shared;
use super::{HandlerError, HandlerResult, Record};

/// A handout that goes back to the machine when it is dropped.
pub(super) struct InHand {
    shared: Arc<Shared>,
    handout: Option<Handout>,
}

impl InHand {
    pub fn new(shared: Arc<Shared>, handout: Handout) -> Self {
        let handout = Some(handout);
        Self { shared, handout }
    }

    /// Runs `handler` on each record in turn.
    pub fn each(&mut self, mut handler: impl FnMut(&Record) -> HandlerResult) {
        let handout = &mut **self;
        while let Some(record) = handout.next_record() {
            let result = HandlerError::catch(|| handler(record));
            handout.finish_record(result);
        }
    }

    /// Runs `handler` on all records at once.
    pub fn whole(&mut self, handler: impl FnOnce(&[Record]) -> HandlerResult) {
        let result = HandlerError::catch(|| handler(self.records()));
        self.finish(result);
    }

    /// Gives it back, and takes the next if one is due. In two steps, another thread would be
    /// woken for that.
    pub fn exchange(mut self) -> Option<Self> {
        let done = self.handout.take()?;
        self.handout = self.shared.with(|machine, now| {
            let shape = done.shape;
            machine.handle_done(done, now);
            (!machine.is_shutting_down()).then(|| machine.poll_handout(shape, now))?
        });
        self.handout.is_some().then_some(self)
    }
}

impl Deref for InHand {
    type Target = Handout;

    fn deref(&self) -> &Handout {
        self.handout.as_ref().expect("taken only at its end")
    }
}

impl DerefMut for InHand {
    fn deref_mut(&mut self) -> &mut Handout {
        self.handout.as_mut().expect("taken only at its end")
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        if let Some(handout) = self.handout.take() {
            self.shared
                .with(|machine, now| machine.handle_done(handout, now));
        }
    }
}
