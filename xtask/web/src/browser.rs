//! A browser under a WebDriver server of its own, such as chromedriver or geckodriver.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

/// For one script. It is there to end a hang, and is far beyond what a test takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const TIME_TO_CLOSE: Duration = Duration::from_secs(10);

/// How to start one make of browser.
pub struct Launch {
    /// The WebDriver server's program.
    pub driver: PathBuf,
    /// The capabilities that name the browser's program and its flags.
    pub capabilities: Value,
    /// The server's environment, which the browser inherits.
    pub variables: Vec<(&'static str, OsString)>,
}

/// A browser with one page open.
pub struct Browser {
    client: Client,
    _driver: Child,
    /// The profile and other temporary files, which a browser would leave behind.
    _scratch: TempDir,
}

impl Browser {
    pub async fn open(launch: &Launch, page: &str) -> Result<Self> {
        let (address, scratch) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?, tempfile::tempdir()?);
        let mut command = Command::new(&launch.driver);
        command.arg(format!("--port={}", address.port())).env("TMPDIR", scratch.path()).stdout(Stdio::null());
        command.envs(launch.variables.iter().cloned());
        // A first token is timed as on a first visit.
        command.env("__GL_SHADER_DISK_CACHE", "0").env("MESA_SHADER_CACHE_DISABLE", "true");
        let mut driver =
            command.kill_on_drop(true).spawn().with_context(|| format!("cannot start {:?}", launch.driver))?;
        while TcpStream::connect(address).is_err() {
            if let Some(status) = driver.try_wait()? {
                bail!("{:?} ended before it listened ({status})", launch.driver);
            }
            sleep(Duration::from_millis(50)).await;
        }

        let mut capabilities = launch.capabilities.clone();
        // The driver's own limit does not end a script that never yields, so `call` keeps the time.
        capabilities["timeouts"] = json!({ "script": 2 * TIME_LIMIT.as_millis() });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(serde_json::from_value(capabilities)?);
        let client = builder.connect(&format!("http://{address}")).await.context("cannot start the browser")?;
        client.goto(page).await.with_context(|| format!("cannot load {page}"))?;
        Ok(Self { client, _driver: driver, _scratch: scratch })
    }

    /// The value of a JavaScript expression, which may be a promise.
    pub async fn call<T: DeserializeOwned>(&self, expression: &str) -> Result<T> {
        let value = timeout(TIME_LIMIT, self.client.execute(&format!("return {expression}"), Vec::new())).await;
        Ok(serde_json::from_value(value.map_err(|_| anyhow!("no outcome after {} s", TIME_LIMIT.as_secs()))??)?)
    }

    /// Chooses a file in the page's `<input>`.
    pub async fn pick(&self, file: &Path) -> Result<()> {
        Ok(self.client.find(Locator::Css("input")).await?.send_keys(&file.to_string_lossy()).await?)
    }

    /// A browser that hangs or has crashed does not answer, and ends with its driver.
    pub async fn close(self) {
        _ = timeout(TIME_TO_CLOSE, self.client.close()).await;
    }
}
