//! What the machine asks of the broker and the disk, and how long each answer takes.

use std::sync::Arc;

use tourbillon::Queue;
use tourbillon_kafka::Result;
use tourbillon_kafka::machines::relay::{Capacity, Extent, Machine, Survey, Tenure, Verdict};

use super::{INPUT, STATE, input};
use crate::world::kafka::Partition;
use crate::world::{Host, SECOND, World};

const TIMEOUT_US: u64 = SECOND;

/// Each step takes one trip over the network.
pub enum Question {
    /// The first half of a survey.
    Committed(Tenure),
    Extents(Tenure, Option<i64>),
    InputEnd(Tenure),
    Topic(Arc<str>),
    Answered(Answer),
}

pub enum Answer {
    Cache(Tenure, Arc<Queue>),
    Survey(Tenure, Survey),
    InputEnd(Tenure, i64),
    Topic(Arc<str>, Verdict),
}

/// With when each arrives.
#[derive(Default)]
pub struct Questions(Vec<(u64, Question)>);

impl Questions {
    pub fn ask(&mut self, question: Question, world: &mut World) {
        let arrives_us = world.arrival_us();
        world.time.wake_at(arrives_us);
        self.0.push((arrives_us, question));
    }

    /// Returns whether the machine was told anything.
    pub fn step(&mut self, machine: &mut Machine, world: &mut World, host: &Host) -> Result<bool> {
        if self.0.is_empty() {
            return Ok(false);
        }
        let (is_online, clock_us, mut has_news) =
            (world.is_online(host), world.clock_us(host), false);
        let can_go = |(at_us, question): &mut (u64, Question)| match question {
            Question::Answered(_) => world.reached(*at_us),
            Question::Topic(_) if !is_online => world.reached(*at_us + TIMEOUT_US),
            Question::Committed(tenure)
                if !world.kafka.is_offset_stable(input(tenure.partition)) =>
            {
                false
            }
            _ => is_online && world.reached(*at_us),
        };
        for (_, question) in self.0.extract_if(.., can_go).collect::<Vec<_>>() {
            let answer = match question {
                Question::Committed(tenure) => {
                    let committed = world.kafka.committed(input(tenure.partition));
                    self.ask(Question::Extents(tenure, committed), world);
                    continue;
                }
                Question::Extents(tenure, committed) => {
                    Answer::Survey(tenure, survey(world, tenure, committed))
                }
                Question::InputEnd(tenure) => Answer::InputEnd(
                    tenure,
                    world.kafka.log(input(tenure.partition)).stable_end(),
                ),
                Question::Topic(topic) if !is_online => Answer::Topic(topic, Verdict::Down),
                Question::Topic(topic) => Answer::Topic(topic.clone(), verdict(world, &topic)),
                Question::Answered(answer) => {
                    has_news = true;
                    tell(machine, answer, clock_us)?;
                    continue;
                }
            };
            self.ask(Question::Answered(answer), world);
        }
        Ok(has_news)
    }
}

fn tell(machine: &mut Machine, answer: Answer, clock_us: u64) -> Result<()> {
    match answer {
        Answer::Cache(tenure, queue) => machine.handle_cache(clock_us, tenure, queue)?,
        Answer::Survey(tenure, survey) => machine.handle_survey(clock_us, tenure, survey)?,
        Answer::InputEnd(tenure, end) => machine.handle_input_end(tenure, end),
        Answer::Topic(topic, verdict) => machine.handle_topic(clock_us, &topic, verdict),
    }
    Ok(())
}

fn survey(world: &World, tenure: Tenure, committed: Option<i64>) -> Survey {
    let extent = |topic: usize| {
        let log = world.kafka.log(Partition {
            topic,
            index: tenure.partition,
        });
        Extent {
            topic_id: topic as u128 + 1,
            start: log.start,
            end: log.end,
        }
    };
    Survey {
        committed,
        input: extent(INPUT),
        state: extent(STATE),
        tombstone_life_us: world.kafka.tombstone_life_us,
        max_state_bytes: world.kafka.topics[STATE].max_bytes,
    }
}

fn verdict(world: &World, name: &str) -> Verdict {
    match world
        .kafka
        .find(name)
        .map(|topic| &world.kafka.topics[topic])
    {
        None => Verdict::Missing,
        Some(topic) if world.now_us() < topic.forbidden_until_us => Verdict::Forbidden,
        Some(topic) => Verdict::Open(Capacity {
            partitions: topic.logs.len() as i32,
            // In half of all runs the relay may not read the topic's settings.
            max_bytes: (world.settings.seed % 16 < 8).then_some(topic.max_bytes),
            needs_key: false,
        }),
    }
}
