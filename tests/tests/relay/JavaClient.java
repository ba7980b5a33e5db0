import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends numbered records through the relay and prints what arrives. Both clients keep their defaults. */
void main(String[] args) {
    Map<String, Object> brokers = Map.of("bootstrap.servers", args[0]);
    String input = args[1], output = args[2];
    int count = Integer.parseInt(args[3]);

    try (var producer = new KafkaProducer<>(brokers, new StringSerializer(), new StringSerializer())) {
        for (int n = 0; n < count; n++) {
            var record = new ProducerRecord<>(input, "key-" + n, Integer.toString(n));
            var delay = Duration.ofMillis(500 + n);
            record.headers().add("X-Delayed-Topic", output.getBytes()).add("trace", "kept".getBytes());
            if (n % 2 == 0) {
                record.headers().add("X-Delayed-For", delay.toString().getBytes());
            } else {
                var due = ZonedDateTime.now(ZoneId.of("Europe/Paris")).plus(delay);
                record.headers().add("X-Delayed-Until", due.toString().getBytes());
            }
            producer.send(record);
        }
    }
    try (var consumer = new KafkaConsumer<>(brokers, new StringDeserializer(), new StringDeserializer())) {
        var partitions = consumer.partitionsFor(output).stream().map(p -> new TopicPartition(output, p.partition())).toList();
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        long giveUp = System.nanoTime() + Duration.ofSeconds(90).toNanos();
        for (int seen = 0; seen < count && System.nanoTime() < giveUp; ) {
            for (var record : consumer.poll(Duration.ofMillis(100))) {
                var headers = record.headers().toArray();
                IO.println(record.key() + " " + record.value() + " " + headers.length + " " + headers[0].key());
                seen++;
            }
        }
    }
}
