use std::net::TcpListener;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};
use std::{env, thread};

/// A child process that is killed when this is dropped, so a failing test leaves none behind.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
        )
    }

    /// Sends a signal, named as for `kill -s`: `TERM`, `STOP`, `CONT`.
    pub fn signal(&self, name: &str) {
        let status = Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &self.0.id().to_string()])
            .status();
        assert!(status.unwrap().success(), "cannot send SIG{name}");
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A command that runs the calling test again, as a process that can be killed. Give it a
/// variable by which the test knows that it is the child.
pub fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    let thread = thread::current();
    let test = thread.name().expect("call this on the test's own thread");
    command.args([
        test,
        "--exact",
        "--include-ignored",
        "--nocapture",
        "--quiet",
    ]);
    command
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}
