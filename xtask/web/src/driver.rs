//! Runs a WebDriver server, such as chromedriver or geckodriver, and opens browsers through it.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fantoccini::wd::Capabilities;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

/// For one script. It is there to end a hang, and is far beyond what a test takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Dropping it ends the server.
pub struct Driver {
    _server: Child,
    url: String,
    capabilities: Capabilities,
}

impl Driver {
    /// `options` go to each browser, as the capability that its vendor calls `key`.
    pub async fn start(program: &Path, key: &str, options: Value) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(program);
        command.arg(format!("--port={}", address.port())).stdout(Stdio::null()).kill_on_drop(true);
        let mut server = command.spawn().with_context(|| format!("cannot start {program:?}"))?;
        while TcpStream::connect(address).is_err() {
            if let Some(status) = server.try_wait()? {
                bail!("{program:?} ended before it listened ({status})");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let capabilities =
            serde_json::from_value(json!({ key: options, "timeouts": { "script": TIME_LIMIT.as_millis() } }))?;
        Ok(Self { _server: server, url: format!("http://{address}"), capabilities })
    }

    /// A new browser, which has loaded `page`.
    pub async fn open(&self, page: &str) -> Result<Client> {
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let browser = builder
            .capabilities(self.capabilities.clone())
            .connect(&self.url)
            .await
            .context("cannot start the browser")?;
        browser.goto(page).await.with_context(|| format!("cannot load {page}"))?;
        Ok(browser)
    }
}
