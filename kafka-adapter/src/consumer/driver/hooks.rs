use crate::consumer::{Event, HandlerError, Progress};

type Hook<T> = Box<dyn FnMut(&T) + Send>;
type LastHook = Box<dyn FnOnce(&[Progress]) + Send>;

/// The user's callbacks. A panic in one is reported, and stops nothing.
#[derive(Default)]
pub(in crate::consumer) struct Hooks {
    pub revoke: Option<Hook<[Progress]>>,
    pub shutdown: Option<LastHook>,
    pub event: Option<Hook<Event>>,
}

impl Hooks {
    pub(super) fn revoked(&mut self, progress: &[Progress]) {
        if let Some(hook) = &mut self.revoke
            && let Err(panic) = guard(|| hook(progress))
        {
            self.report(&Event::trouble("run the revocation hook", panic));
        }
    }

    pub(super) fn shut_down(&mut self, progress: &[Progress]) {
        if let Some(hook) = self.shutdown.take()
            && let Err(panic) = guard(|| hook(progress))
        {
            self.report(&Event::trouble("run the shutdown hook", panic));
        }
    }

    pub(super) fn report(&mut self, event: &Event) {
        event.log();
        if let Some(hook) = &mut self.event
            && let Err(panic) = guard(|| hook(event))
        {
            Event::trouble("run the event hook", panic).log();
        }
    }
}

fn guard(hook: impl FnOnce()) -> Result<(), HandlerError> {
    HandlerError::catch(|| {
        hook();
        Ok(())
    })
}
