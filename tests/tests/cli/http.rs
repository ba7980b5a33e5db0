use std::io::Write;
use std::net::TcpStream;

use tourbillon_tests::{RelayProcess, relay_command, wait_until};

use crate::fixture::{INPUT, delayed, dev_relay, silent_broker};

#[test]
fn with_no_broker_the_relay_is_healthy_but_not_ready_and_still_stops() {
    let ((_listener, kafka), data) = (silent_broker(), tempfile::tempdir().unwrap());
    let mut relay = RelayProcess::start(&mut relay_command(&kafka, INPUT, &data));
    assert_eq!(relay.get("/health?probe=1"), (200, "ok\n".into()));
    wait_until("the cause to be named", || {
        let (code, reason) = relay.get("/ready");
        assert_eq!(code, 503);
        reason.starts_with("waiting for Kafka: ")
    });
    assert_eq!(relay.metric("ready"), 0.0);
    assert_eq!(relay.request("HEAD", "/health"), (200, String::new()));
    assert_eq!(relay.request("POST", "/health").0, 405);
    assert_eq!(relay.get("/").0, 404);
    assert!(relay.stop().success());
}

#[test]
fn stuck_clients_block_neither_requests_nor_the_stop() {
    let ((_listener, kafka), data) = (silent_broker(), tempfile::tempdir().unwrap());
    let mut relay = RelayProcess::start(&mut relay_command(&kafka, INPUT, &data));
    let address = relay.http_address();
    let stuck: Vec<_> = (0..200)
        .map(|_| {
            let mut stream = TcpStream::connect(&address).unwrap();
            stream.write_all(b"GET /metrics HTTP/1.1\r\nHost:").unwrap();
            stream
        })
        .collect();
    assert_eq!(relay.get("/health").0, 200);

    // The newest is still open, so the answer above did not wait for it to time out.
    let newest = stuck.last().unwrap();
    newest.set_nonblocking(true).unwrap();
    assert_eq!(
        newest.peek(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
    assert!(relay.stop().success());
}

#[test]
fn metrics_count_what_happened() {
    let (relay, kafka) = dev_relay(&[]);
    let delays = ["1h", "1h", "1h", "0s", "10ms", "nonsense"];
    kafka.produce(INPUT, None, delays.map(|delay| delayed("v", "a", delay)));
    let expected = [
        ("accepted_total", 5.0),
        ("pending", 3.0),
        ("delivered_total", 2.0),
        ("failed_total", 1.0),
        ("lag_seconds_count", 2.0),
        ("lag_seconds_bucket{le=\"+Inf\"}", 2.0),
        ("partitions", 6.0),
        ("restoring_partitions", 0.0),
        ("oldest_overdue_seconds", 0.0),
    ];
    for (name, value) in expected {
        wait_until(&format!("{name} to be {value}"), || {
            relay.metric(name) == value
        });
    }
    assert!(relay.metric("disk_bytes") > 0.0);
    assert!(relay.get("/metrics").1.ends_with("# EOF\n"));
}
