//! `tourbillon relay`: the library's relay with signals, logs and HTTP around it.

mod dev;
mod http;
mod logs;
mod metrics;
mod settings;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tourbillon_kafka::relay::{Config, Handle, Relay};
use tracing::{info, warn};

use dev::Sandbox;
use logs::Logs;
use settings::Settings;

#[derive(clap::Args)]
#[command(after_help = "\
A flag beats its variable, which beats the default. SIGTERM or SIGINT finishes what is in flight
and leaves the group.

Examples:
  tourbillon relay --dev
  tourbillon relay --kafka-brokers kafka:9092 --data-dir /var/lib/tourbillon
  KAFKA_SECURITY_PROTOCOL=SASL_SSL KAFKA_USERNAME=relay KAFKA_PASSWORD_FILE=/run/secrets/kafka \\
      tourbillon relay --kafka-brokers kafka:9093 --allow-topics 'orders.*,reminders'")]
pub struct Args {
    /// Run on a mock broker inside this process, keep nothing, and print each delivery
    #[arg(long)]
    dev: bool,
    /// Where to serve /health, /ready and /metrics, or off
    #[arg(long, env, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    http_listen: String,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    logs: Logs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.logs.start();
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("http")
            .enable_all()
            .build()?;
        let _entered = runtime.enter();
        // Registered first, so that a signal during the start is an orderly stop too.
        let signals = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ];

        let sandbox = self.dev.then(Sandbox::start).transpose()?;
        let config = self.config(sandbox.as_ref())?;
        let topic = config.topic.clone();
        log_start(&config);
        let relay = Relay::new(config)?;
        if let Some(listener) = self.listen(&runtime)? {
            runtime.spawn(http::serve(listener, relay.handle()));
        }
        runtime.spawn(stop_on_signal(signals, relay.handle()));
        if let Some(sandbox) = &sandbox {
            runtime.spawn(sandbox.welcome(&topic, relay.handle()));
        }
        relay.run()?;
        info!("stopped");
        Ok(())
    }

    fn config(&self, sandbox: Option<&Sandbox>) -> Result<Config> {
        let Some(sandbox) = sandbox else {
            return Ok(self.settings.config(self.settings.connection()?));
        };
        let mut config = self.settings.config(sandbox.connection());
        sandbox.adapt(&mut config);
        Ok(config)
    }

    fn listen(&self, runtime: &Runtime) -> Result<Option<TcpListener>> {
        let address = self.http_listen.trim();
        if address.eq_ignore_ascii_case("off") {
            return Ok(None);
        }
        let listener = runtime
            .block_on(TcpListener::bind(address))
            .with_context(|| {
                format!(
                    "cannot serve HTTP on {address} (HTTP_LISTEN takes a free host:port, or off)"
                )
            })?;
        info!(address = %listener.local_addr()?, "serving /health, /ready and /metrics");
        Ok(Some(listener))
    }
}

fn log_start(config: &Config) {
    let property = |name| config.client.get(name).unwrap_or_default();
    info!(
        version = %env!("CARGO_PKG_VERSION"),
        brokers = %property("bootstrap.servers"),
        topic = %config.topic,
        group = %config.group_id,
        state_topic = %config.state_topic,
        error_topic = %config.error_topic,
        delivery = ?config.guarantee,
        data_dir = %config.data_dir.display(),
        "starting"
    );
    let protocol = property("security.protocol").to_uppercase();
    if !property("sasl.username").is_empty() && !protocol.starts_with("SASL") {
        warn!("the user name is unused: KAFKA_SECURITY_PROTOCOL is {protocol}, not SASL_SSL");
    }
}

async fn stop_on_signal([mut terminate, mut interrupt]: [Signal; 2], relay: Handle) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    relay.stop();
    info!("stopping");
}
