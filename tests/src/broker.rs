use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tourbillon_kafka::{Connection, Sasl, Tls};

use crate::java::{LIGHT_JVM, class_path, java, run};
use crate::{Kafka, Process, free_port, wait_until};

/// The user that a [secured](BrokerOptions::secured) broker knows.
pub const USER: &str = "tester";
/// That user's password.
pub const PASSWORD: &str = "tester-password";

/// Becomes the JVM, and leaves a watcher that kills it when our end of its standard input closes.
/// So no broker outlives a test run, however that ends.
const TIED_TO_PARENT: &str =
    r#"exec 3<&0; (read -r _ <&3; kill -s KILL $$) 2>/dev/null & exec java "$@""#;

/// A single KRaft node on free loopback ports. Dropping it kills it and deletes its data.
///
/// It dereferences to a [`Kafka`] on its plain-text listener, where everything is allowed.
#[derive(Debug)]
pub struct Broker {
    process: Option<Process>,
    kafka: Kafka,
    secure_port: u16,
    full_speed: bool,
    dir: TempDir,
}

/// How to start a [`Broker`].
#[derive(Debug, Default)]
pub struct BrokerOptions {
    secured: bool,
    full_speed: bool,
    properties: String,
}

impl BrokerOptions {
    /// Adds ACLs, and a TLS listener on which [`USER`] signs in by PLAIN, either SCRAM, or an
    /// unsigned OAUTHBEARER token.
    #[must_use]
    pub fn secured(self) -> Self {
        Self {
            secured: true,
            ..self
        }
    }

    /// Gives the JVM its optimizing compiler and a larger heap, for measurements.
    #[must_use]
    pub fn full_speed(self) -> Self {
        Self {
            full_speed: true,
            ..self
        }
    }

    /// Sets a broker property, over the harness's value.
    #[must_use]
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.properties += &format!("{name}={value}\n");
        self
    }

    /// Starts the broker and waits until it serves.
    pub fn start(self) -> Broker {
        let (port, secure_port) = (free_port(), free_port());
        let mut broker = Broker {
            process: None,
            kafka: Kafka::at(format!("127.0.0.1:{port}")),
            secure_port,
            full_speed: self.full_speed,
            dir: tempfile::Builder::new()
                .prefix("tourbillon-broker-")
                .tempdir()
                .unwrap(),
        };
        fs::write(
            broker.path("server.properties"),
            self.properties(port, secure_port),
        )
        .unwrap();
        if self.secured {
            broker.make_certificate();
        }
        broker.format();
        broker.restart();
        broker
    }

    fn properties(&self, port: u16, secure_port: u16) -> String {
        let controller = format!("127.0.0.1:{}", free_port());
        let mut listeners = format!("PLAINTEXT://127.0.0.1:{port}");
        let mut text = include_str!("server.properties").to_owned();
        if self.secured {
            listeners += &format!(",SECURE://127.0.0.1:{secure_port}");
            text += &security_properties();
        }
        format!(
            "{text}controller.quorum.voters=1@{controller}\n\
             listeners={listeners},CONTROLLER://{controller}\n\
             advertised.listeners={listeners}\n{}",
            self.properties
        )
    }
}

impl Broker {
    /// Starts a broker with the default options.
    pub fn start() -> Self {
        Self::options().start()
    }

    /// The options, to change before starting.
    pub fn options() -> BrokerOptions {
        BrokerOptions::default()
    }

    /// Shuts the broker down in an orderly way. Its ports and data stay for [`Self::restart`].
    pub fn stop(&mut self) {
        let mut process = self.process.take().expect("the broker is not running");
        process.signal("TERM");
        wait_until("the broker to stop", || {
            process.try_wait().unwrap().is_some()
        });
    }

    /// Kills the broker. It takes a few seconds longer to come back than after [`Self::stop`].
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends the broker a signal: `STOP` freezes it with its connections open, `CONT` thaws it.
    pub fn signal(&self, name: &str) {
        self.process
            .as_ref()
            .expect("the broker is not running")
            .signal(name);
    }

    /// Starts a stopped broker again and waits until it serves.
    pub fn restart(&mut self) {
        assert!(self.process.is_none(), "the broker is still running");
        let log = File::create(self.path("server.log")).unwrap();
        let mut process = Process::spawn(
            Command::new("sh")
                .args(["-c", TIED_TO_PARENT, "sh"])
                .args(if self.full_speed {
                    &["-Xmx1g"][..]
                } else {
                    &LIGHT_JVM
                })
                .args([
                    "-Dorg.apache.logging.log4j.level=INFO",
                    "-cp",
                    &class_path(),
                ])
                .args(["kafka.Kafka", "server.properties"])
                .current_dir(&self.dir)
                .stdin(Stdio::piped())
                .stderr(log.try_clone().unwrap())
                .stdout(log),
        );
        wait_until("the broker to start", || {
            let exited = process.try_wait().unwrap().is_some();
            let log = fs::read(self.path("server.log")).unwrap();
            let log = String::from_utf8_lossy(&log);
            assert!(!exited, "the broker exited:\n{log}");
            log.contains("Kafka Server started")
        });
        self.process = Some(process);
    }

    /// The address of a secured broker's TLS listener.
    pub fn secure_address(&self) -> String {
        format!("127.0.0.1:{}", self.secure_port)
    }

    /// The certificate of a secured broker, as PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.path("ca.pem")
    }

    /// A connection to a secured broker as [`USER`], by SCRAM over TLS.
    pub fn secure_connection(&self) -> Connection {
        Connection::new(self.secure_address())
            .tls(Tls::new().ca_file(self.ca_file()))
            .sasl(Sasl::scram_sha_512(USER, PASSWORD))
    }

    /// Lets [`USER`] do only these operations on `topic`, and those granted before: `Describe`,
    /// `Read`, `Write`, `All`. On a topic that has no grant, it may do everything.
    pub fn grant(&self, topic: &str, operations: &[&str]) {
        run(java("org.apache.kafka.tools.AclCommand")
            .args([
                "--bootstrap-server",
                self.address(),
                "--add",
                "--topic",
                topic,
            ])
            .args(["--allow-principal", &format!("User:{USER}")])
            .args(
                operations
                    .iter()
                    .flat_map(|operation| ["--operation", operation]),
            ));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn format(&self) {
        let scram =
            |bits| format!("--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]");
        run(java("kafka.tools.StorageTool")
            .args([
                "format",
                "--config=server.properties",
                &scram(256),
                &scram(512),
            ])
            .arg(format!("--cluster-id={:021x}A", fastrand::u64(..)))
            .current_dir(&self.dir));
    }

    fn make_certificate(&self) {
        for action in [
            "-genkeypair -keyalg EC -dname CN=broker -ext san=ip:127.0.0.1",
            "-exportcert -rfc -file ca.pem",
        ] {
            run(Command::new("keytool")
                .args(action.split(' '))
                .args([
                    "-alias",
                    "broker",
                    "-keystore",
                    "broker.p12",
                    "-storepass",
                    PASSWORD,
                ])
                .current_dir(&self.dir));
        }
    }
}

impl Deref for Broker {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

fn security_properties() -> String {
    let login = |mechanism: &str, module: &str, options: &str| {
        format!(
            "listener.name.secure.{mechanism}.sasl.jaas.config=\
             org.apache.kafka.common.security.{module} required {options};\n"
        )
    };
    format!(
        "ssl.keystore.location=broker.p12\n\
         ssl.keystore.type=PKCS12\n\
         ssl.keystore.password={PASSWORD}\n\
         sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER\n\
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
         allow.everyone.if.no.acl.found=true\n\
         super.users=User:ANONYMOUS\n"
    ) + &login(
        "plain",
        "plain.PlainLoginModule",
        &format!("user_{USER}=\"{PASSWORD}\""),
    ) + &login("scram-sha-256", "scram.ScramLoginModule", "")
        + &login("scram-sha-512", "scram.ScramLoginModule", "")
        + &login(
            "oauthbearer",
            "oauthbearer.OAuthBearerLoginModule",
            "unsecuredLoginStringClaim_sub=\"broker\"",
        )
}
