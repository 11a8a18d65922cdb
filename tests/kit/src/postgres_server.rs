//! A private Postgres server, for what the shared one cannot be: a standby, a publisher, one
//! with prepared transactions, or on a Unix socket.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{DEADLINE, Port, Process, Program};

const NOBODY: u32 = 65534;

/// A server that lets the superuser `postgres` in with any password.
pub struct PostgresServer {
    process: Process,
    folder: TempDir,
    port: Port,
}

impl PostgresServer {
    pub async fn start() -> Self {
        let folder = open_folder();
        let initdb = tool("initdb", &folder)
            .args(["--username", "postgres", "--auth", "trust"])
            .args(["--encoding", "UTF8", "--locale", "C", "--no-sync"]);
        initdb.run().await.success();
        Self::launch(folder).await
    }

    /// A hot standby that follows this server.
    pub async fn standby(&self) -> Self {
        let folder = open_folder();
        let copy = tool("pg_basebackup", &folder)
            .args(["--dbname", &self.url()])
            .args(["--write-recovery-conf", "--checkpoint", "fast", "--no-sync"]);
        copy.run().await.success();
        Self::launch(folder).await
    }

    /// The superuser's URL.
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.address())
    }

    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    /// The folder of its Unix socket.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    async fn launch(folder: TempDir) -> Self {
        let port = Port::reserve();
        let process = tool("postgres", &folder)
            .args(["-h", "127.0.0.1", "-p", &port.number().to_string()])
            .args(["-c", "wal_level=logical"])
            .args(["-c", "max_prepared_transactions=1"])
            .args(["-c", "fsync=off", "-c", "shared_buffers=16MB", "-k"])
            .arg(folder.path())
            .spawn();
        process.wait_for_log("is ready to accept").await;
        Self {
            process,
            folder,
            port,
        }
    }
}

impl Drop for PostgresServer {
    /// After SIGKILL the server's shared memory would stay behind.
    fn drop(&mut self) {
        if self.process.exit_status().is_none() {
            let pid = Pid::from_raw(self.process.pid().cast_signed());
            let _ = kill(pid, Signal::SIGQUIT);
        }
        let asked = Instant::now();
        while self.process.exit_status().is_none() && asked.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Postgres refuses to run as root, and another user may be unable to reach root's TMPDIR.
fn open_folder() -> TempDir {
    let folder = TempDir::new_in("/tmp").expect("create a folder");
    fs::set_permissions(&folder, Permissions::from_mode(0o1777)).expect("open the folder");
    folder
}

/// One of the server's programs, pointed at the data in `folder`.
fn tool(name: &str, folder: &TempDir) -> Program {
    let owner = folder.path().metadata().expect("read the owner").uid();
    let programs = std::env::var_os("HOLDFAST_TEST_POSTGRES_BIN").unwrap_or_default();
    Program::at(Path::new(&programs).join(name))
        .arg("-D")
        .arg(folder.path().join("data"))
        .env("LC_ALL", "C")
        .user((owner == 0).then_some(NOBODY))
}
