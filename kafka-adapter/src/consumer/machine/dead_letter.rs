//! Writing dead letters, and sending them until one is accepted.

use std::sync::Arc;

use super::lane::{LaneId, State};
use super::{Action, Machine, Now, StoreError, Ticket};
use crate::consumer::{Event, LetterForm, Record, dead_letter_headers as names};
use crate::{Header, Message};

const RESEND_AFTER_US: u64 = 1_000_000;

pub(super) struct Letter {
    cause: String,
    form: LetterForm,
}

impl Machine {
    pub(super) fn start_dead_letter(&mut self, id: LaneId, cause: String) {
        let form = LetterForm::Whole;
        self.send_dead_letter(id, Letter { cause, form });
    }

    pub(super) fn confirm_dead_letter(&mut self, id: LaneId, letter: &Letter) {
        self.counters.dead_lettered += 1;
        let (record, form) = (self.lanes[&id].failed_record(), letter.form);
        self.report(Event::DeadLettered { record, form });
    }

    pub(super) fn refuse_dead_letter(
        &mut self,
        id: LaneId,
        letter: Letter,
        error: StoreError,
        now: Now,
    ) {
        let allows_pointers = self.rules.routes[self.lanes[&id].route].allows_pointers;
        let smaller = match letter.form {
            LetterForm::Whole => Some(LetterForm::Bare),
            LetterForm::Bare => allows_pointers.then_some(LetterForm::Pointer),
            LetterForm::Pointer => None,
        };
        if let Some(form) = smaller.filter(|_| error.record_refused) {
            return self.send_dead_letter(id, Letter { form, ..letter });
        }
        let form = LetterForm::Whole;
        self.lane(id).state = State::Refused(Letter { form, ..letter });
        self.resends
            .insert((now.steady_us.saturating_add(RESEND_AFTER_US), id));
        let action = format!("write a dead letter to {:?}", self.dead_letter_topic(id));
        let remedy = match error.record_refused {
            true => "; the record waits until the topic's max.message.bytes and policy allow it",
            false => "",
        };
        self.report(Event::trouble(action, error.cause + remedy));
    }

    pub(super) fn resend_dead_letters(&mut self, now: Now) {
        while let Some(&(at_us, id)) = self.resends.first()
            && at_us <= now.steady_us
        {
            self.resends.pop_first();
            if let Some(lane) = self.lanes.get_mut(&id).filter(|lane| !lane.is_leaving)
                && let State::Refused(letter) = std::mem::replace(&mut lane.state, State::Idle)
            {
                self.send_dead_letter(id, letter);
            }
        }
    }

    fn send_dead_letter(&mut self, id: LaneId, letter: Letter) {
        self.actions.push_back(Action::DeadLetter {
            ticket: Ticket(id),
            topic: self.dead_letter_topic(id),
            message: letter.write(&self.lanes[&id].failed_record(), &self.rules.group),
        });
        self.lane(id).state = State::Sending(letter);
    }

    fn dead_letter_topic(&self, id: LaneId) -> Arc<str> {
        let topic = self.rules.routes[self.lanes[&id].route]
            .dead_letter_topic
            .clone();
        topic.expect("only a route with a dead-letter topic sends letters")
    }
}

impl Letter {
    fn write(&self, record: &Record, group: &str) -> Message {
        let partition = record.partition().to_be_bytes();
        let offset = record.offset().to_be_bytes();
        let timestamp = record.entry().timestamp_ms.to_be_bytes();
        let added = [
            (names::TOPIC, record.topic().as_bytes()),
            (names::PARTITION, &partition),
            (names::OFFSET, &offset),
            (names::TIMESTAMP, &timestamp),
            (names::GROUP, group.as_bytes()),
            (names::CAUSE, self.cause.as_bytes()),
        ]
        .map(|(name, value)| Header {
            name: name.as_bytes(),
            value: Some(value),
        });
        // Those of an earlier failure are replaced, so a record does not grow with each.
        let kept = (record.headers()).filter(|old| added.iter().all(|new| new.name != old.name));
        match self.form {
            LetterForm::Whole => {
                Message::from_parts(record.key(), record.value(), kept.chain(added))
            }
            LetterForm::Bare => Message::from_parts(record.key(), record.value(), kept),
            LetterForm::Pointer => Message::from_parts(None, None, added),
        }
    }
}
