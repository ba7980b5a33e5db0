/// Which of two Kafka clients a record goes through.
///
/// After a refused batch, librdkafka either sends the batches behind it, which overtake, or stops
/// the whole client. The first suits a record with nothing behind it, and the second a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channel {
    /// Its client stops at the first refused batch, and is replaced.
    #[default]
    Stream,
    /// For a record that may well be refused. Nothing of its topic follows until it is answered,
    /// so its client carries on and no other topic notices.
    Alone,
}

/// What a report says about its record, packed into librdkafka's one word.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub lane: usize,
    pub channel: Channel,
    pub sequence: u32,
}

impl Channel {
    /// Where the record with this ticket is to go.
    pub fn of(ticket: usize) -> Self {
        match ticket >> u32::BITS & 1 {
            0 => Self::Stream,
            _ => Self::Alone,
        }
    }
}

impl From<usize> for Ticket {
    fn from(ticket: usize) -> Self {
        Self {
            lane: ticket >> (u32::BITS + 1),
            channel: Channel::of(ticket),
            sequence: ticket as u32,
        }
    }
}

impl From<Ticket> for usize {
    fn from(ticket: Ticket) -> Self {
        (ticket.lane << 1 | ticket.channel as usize) << u32::BITS | ticket.sequence as usize
    }
}
