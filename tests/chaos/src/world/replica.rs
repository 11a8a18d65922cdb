//! One daemon, with a fault proxy on each of its links.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use testkit::{Daemon, Port, Program, TcpProxy, http_client};
use tokio::sync::Mutex;

use super::{Release, World};
use crate::wait::{MINUTE, until};

pub struct Link {
    /// What the daemon's status calls the server.
    pub dependency: &'static str,
    pub proxy: TcpProxy,
    setting: &'static str,
}

pub struct Replica {
    pub name: String,
    pub program: &'static str,
    pub release: Cell<Release>,
    pub port: Port,
    pub links: Vec<Link>,
    /// One replica of each program is never killed, so that a leak has the whole storm to show.
    pub is_elder: bool,
    pub process: RefCell<Daemon>,
    /// Held by the fault that is working on it.
    pub turn: Mutex<()>,
}

#[derive(Debug)]
pub struct Footprint {
    pub name: String,
    pub megabytes: u64,
    pub files: usize,
}

/// A server, as a replica knows it.
#[derive(Clone, Copy)]
pub struct Upstream<'a> {
    pub setting: &'static str,
    pub dependency: &'static str,
    pub url: &'a str,
}

impl Replica {
    pub async fn start(
        world: &World,
        program: &'static str,
        number: usize,
        upstreams: &[Upstream<'_>],
    ) -> Self {
        // The first release has no such worker, so today's waits for its migrations.
        let release = match program {
            "webhook-worker" => Release::Today,
            _ => world.release.get(),
        };
        let name = format!("{program}-{number}");
        let port = Port::reserve();
        let mut links = Vec::new();
        for upstream in upstreams {
            links.push(Link {
                dependency: upstream.dependency,
                proxy: TcpProxy::start(upstream.url).await,
                setting: upstream.setting,
            });
        }
        let wired = wire(world.program(release, program), &name, &port, &links);
        let process = wired.start().await;
        if release == world.release.get() {
            process.ready().await;
        }
        Self {
            name,
            program,
            release: release.into(),
            port,
            links,
            is_elder: number == 1,
            process: process.into(),
            turn: Mutex::default(),
        }
    }

    /// Starts a process in place of the one that has ended.
    pub async fn restart(&self, world: &World) {
        let program = world.program(self.release.get(), self.program);
        let wired = wire(program, &self.name, &self.port, &self.links);
        self.process.replace(wired.start().await);
    }

    pub fn is_alive(&self) -> Result<()> {
        let process = self.process.borrow();
        ensure!(
            process.exit_status().is_none(),
            "{} had ended by itself: {}",
            self.name,
            process.logs()
        );
        Ok(())
    }

    /// It must drain and exit 0.
    pub async fn terminate(&self) -> Result<()> {
        self.is_alive()?;
        self.process.borrow().sigterm();
        let exit_status = || self.process.borrow().exit_status();
        until(MINUTE, "the drain", async || exit_status().is_some()).await?;
        let is_clean = exit_status().is_some_and(|it| it.success());
        ensure!(is_clean, "{} did not exit 0", self.name);
        Ok(())
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.port.address())
    }

    /// `null` if it does not answer.
    pub async fn status(&self) -> Value {
        let request = http_client().get(self.url("/api/status"));
        let Ok(response) = request.timeout(Duration::from_secs(3)).send().await else {
            return Value::Null;
        };
        response.json().await.unwrap_or_default()
    }

    /// A scheduler is ready without its relay, so that is asked apart.
    pub async fn is_ready(&self) -> bool {
        let status = self.status().await;
        let relay_is_down = ["postgres", "sink"].iter().any(|it| is_down(&status, it));
        status["ready"] == true && !relay_is_down
    }

    pub fn needs(&self, dependency: &str) -> bool {
        self.links.iter().any(|link| link.dependency == dependency)
    }

    pub fn footprint(&self) -> Option<Footprint> {
        let pid = self.process.borrow().pid();
        let sizes = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let (_, rest) = sizes.split_once("RssAnon:")?;
        let kilobytes: u64 = rest.split_whitespace().next()?.parse().ok()?;
        Some(Footprint {
            name: self.name.clone(),
            megabytes: kilobytes / 1000,
            files: std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count(),
        })
    }

    /// The end of its log.
    pub fn last_words(&self) -> String {
        let logs = self.process.borrow().logs();
        let lines: Vec<_> = logs.lines().collect();
        let last = &lines[lines.len().saturating_sub(15)..];
        format!("---- {}\n{}\n", self.name, last.join("\n"))
    }
}

/// Whether a daemon's status says so, of itself or of its relay.
pub fn is_down(status: &Value, dependency: &str) -> bool {
    let says_so = |part: &Value| part["dependencies"][dependency]["up"] == false;
    says_so(status) || says_so(&status["relay"])
}

fn wire(program: Program, name: &str, port: &Port, links: &[Link]) -> Program {
    program
        .args(["--listen", &port.address().to_string()])
        .env("HOLDFAST_SCHEDULER__PHASE2__INSTANCE_ID", name)
        .envs(links.iter().map(|link| (link.setting, link.proxy.url())))
}
