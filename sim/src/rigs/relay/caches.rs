//! An instance's local queues. As in the product, nothing syncs them but their own compaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use tourbillon::{Queue, Result};
use tourbillon_kafka::machines::relay::Machine;

use crate::world::{Host, World};

#[derive(Default)]
pub struct Caches(BTreeMap<i32, Arc<Queue>>);

impl Caches {
    /// One that does not open is rebuilt.
    pub fn open(
        &mut self,
        partition: i32,
        wipe: bool,
        world: &World,
        host: &Host,
    ) -> Result<Arc<Queue>> {
        let folder = format!("partition-{partition}");
        let open = || Queue::open_on(host.disk.mount(&folder), world.settings.limits());
        let queue = Arc::new(match (!wipe).then(open) {
            Some(Ok(queue)) => queue,
            Some(Err(error)) if host.disk.has_crashed() => return Err(error),
            _ => {
                host.disk.wipe(&folder);
                open()?
            }
        });
        self.0.insert(partition, queue.clone());
        Ok(queue)
    }

    pub fn close(&mut self, partition: i32) {
        // The product only warns of a failure.
        let _ = self.0.remove(&partition).map(|queue| queue.close());
    }

    pub fn close_all(&self) -> Result<()> {
        self.0.values().try_for_each(|queue| queue.close())
    }

    pub fn maintain(&self, machine: &mut Machine, world: &mut World) -> Result<()> {
        for (&partition, queue) in self.0.iter().filter(|_| world.one_in(8)) {
            match queue.maintain() {
                Err(error) if error.is_damage() => machine.handle_damage(partition),
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }
}
