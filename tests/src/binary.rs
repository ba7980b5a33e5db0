use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::{env, fs, thread};

use tempfile::NamedTempFile;

use crate::{Kafka, PATIENCE, Process, wait_for, wait_until};

static BINARY: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("TOURBILLON_BIN").map_or_else(build, PathBuf::from));

/// The `tourbillon` binary, with no variables but those that the test sets.
///
/// It is the file that `TOURBILLON_BIN` names, or else is built on first use.
pub fn tourbillon() -> Command {
    let mut command = Command::new(&*BINARY);
    command.env_clear().stdin(Stdio::null());
    command
}

/// `tourbillon relay` on `topic`, in a group of the same name, with HTTP on a free port.
pub fn relay_command(kafka: &Kafka, topic: &str, data_dir: impl AsRef<Path>) -> Command {
    let mut command = tourbillon();
    command
        .arg("relay")
        .env("KAFKA_BROKERS", kafka.address())
        .env("KAFKA_TOPIC", topic)
        .env("KAFKA_GROUP_ID", topic)
        .env("DATA_DIR", data_dir.as_ref())
        .env("HTTP_LISTEN", "127.0.0.1:0");
    command
}

/// Naming a test as well selects the features of `cargo test --workspace`, whose work is reused.
fn build() -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--workspace",
            "--bin",
            "tourbillon",
            "--test",
            "cli",
        ])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| Some(PathBuf::from(message.unwrap()["executable"].as_str()?)))
        .find(|path| path.ends_with("tourbillon"))
        .expect("cargo named no binary")
}

/// A running relay. Dropping it is `kill -9`, and shows its log if the test is failing.
///
/// It dereferences to its [`Process`], for signals.
#[derive(Debug)]
pub struct RelayProcess {
    process: Process,
    log: NamedTempFile,
    output: NamedTempFile,
}

impl RelayProcess {
    /// Starts `command` and collects what it prints.
    pub fn start(command: &mut Command) -> Self {
        let (log, output) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stderr(log.reopen().unwrap())
            .stdout(output.reopen().unwrap());
        Self {
            process: Process::spawn(command),
            log,
            output,
        }
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        whole_lines(&self.log)
    }

    /// Its standard output so far.
    pub fn output(&self) -> String {
        whole_lines(&self.output)
    }

    /// Waits until the log contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || {
            self.log().contains(text)
        });
    }

    /// Where it serves HTTP, which it logs at the level `info`.
    pub fn http_address(&self) -> String {
        wait_for("the HTTP address in the log", || {
            let log = self.log();
            let line = log.lines().find(|line| line.contains("serving /health"))?;
            let address = &line[line.find("127.0.0.1:")?..];
            address.split([' ', '"']).next().map(str::to_owned)
        })
    }

    /// The status code and body of a request such as `GET /health`.
    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.http_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("{method} {path} HTTP/1.1\r\nHost: relay\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            body.to_owned(),
        )
    }

    /// The status code and body of `GET path`.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path)
    }

    /// The value of a metric, named without `tourbillon_`: `pending`, `delivered_total`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (_, page) = self.get("/metrics");
        let start = format!("tourbillon_{name} ");
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value.expect("there is no such metric").parse().unwrap()
    }

    /// Waits until `/ready` passes.
    #[track_caller]
    pub fn wait_ready(&self) {
        wait_until("the relay to be ready", || self.get("/ready").0 == 200);
    }

    /// Waits until it ends by itself.
    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        wait_for("the relay to exit", || self.process.try_wait().unwrap())
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait_exit()
    }
}

impl Deref for RelayProcess {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for RelayProcess {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the log of relay {} ---\n{}", self.id(), self.log());
        }
    }
}

fn whole_lines(file: &NamedTempFile) -> String {
    let mut text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
    text
}
