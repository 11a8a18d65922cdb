//! Opening connections to the right server, and retiring those that a failover left on a wrong one.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use runtime::lock;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, Row};

use crate::conninfo::{ConnInfo, Fit, Role, Target};
use crate::error::timed_out;

/// How long a connection to a last resort is reused before a better server is looked for.
const LAST_RESORT_LIFE: Duration = Duration::from_secs(2);

pub(crate) struct Connector {
    info: ConnInfo,
    /// For each server.
    timeout: Duration,
    /// Connections opened before this are not reused.
    retired_at: Mutex<Option<Instant>>,
    has_reached_primary: AtomicBool,
}

pub(crate) struct Session {
    pub connection: PgConnection,
    pub server: PgConnectOptions,
    role: Role,
}

impl Connector {
    pub fn new(info: ConnInfo, timeout: Duration) -> Self {
        Self {
            info,
            timeout,
            retired_at: Mutex::default(),
            has_reached_primary: AtomicBool::new(false),
        }
    }

    /// One for another pool to the same servers.
    pub fn another(&self) -> Self {
        Self::new(self.info.clone(), self.timeout)
    }

    /// The longest that opening a connection takes.
    pub fn worst_case(&self) -> Duration {
        self.timeout * self.info.servers.len() as u32
    }

    /// Keeps every open connection from being used again, those in use now too.
    pub fn retire_all(&self) {
        *lock(&self.retired_at) = Some(Instant::now());
    }

    fn fit(&self, role: Role) -> Fit {
        // A pool that mixed the two could write to the primary what it had read from the past.
        let would_go_back = role == Role::Standby
            && self.info.target == Target::Any
            && self.has_reached_primary.load(Ordering::Relaxed);
        if would_go_back {
            Fit::Unwanted
        } else {
            self.info.target.fit(role)
        }
    }

    async fn open(&self, server: &PgConnectOptions) -> sqlx::Result<Session> {
        const ROLE: &str = "SELECT pg_catalog.pg_is_in_recovery(), \
                            pg_catalog.current_setting('transaction_read_only') = 'on'";
        let open = async {
            let mut connection = PgConnection::connect_with(server).await?;
            let answer = sqlx::raw_sql(ROLE).fetch_one(&mut connection).await?;
            let role = match (answer.try_get(0)?, answer.try_get(1)?) {
                (true, _) => Role::Standby,
                (false, true) => Role::ReadOnly,
                (false, false) => Role::Writable,
            };
            Ok(Session {
                connection,
                server: server.clone(),
                role,
            })
        };
        let opened = tokio::time::timeout(self.timeout, open).await;
        opened.unwrap_or_else(|_| Err(timed_out("no answer", self.timeout)))
    }

    async fn choose(&self) -> sqlx::Result<Session> {
        let mut last_resort = None;
        let mut failures = Vec::new();
        for server in &self.info.servers {
            match self.open(server).await {
                Ok(session) => match self.fit(session.role) {
                    Fit::Wanted => return Ok(session),
                    Fit::LastResort => last_resort = last_resort.or(Some(session)),
                    Fit::Unwanted => failures.push((server, unwanted(session.role))),
                },
                Err(error) => failures.push((server, error)),
            }
        }
        last_resort.ok_or_else(|| unreachable(failures))
    }
}

impl Manager for Connector {
    type Type = Session;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Session> {
        let session = self.choose().await?;
        if session.role != Role::Standby {
            self.has_reached_primary.store(true, Ordering::Relaxed);
        }
        Ok(session)
    }

    async fn recycle(&self, session: &mut Session, life: &Metrics) -> RecycleResult<sqlx::Error> {
        let is_retired = lock(&self.retired_at).is_some_and(|retired| life.created <= retired);
        let suits = match self.fit(session.role) {
            Fit::Wanted => true,
            Fit::LastResort => life.age() < LAST_RESORT_LIFE,
            Fit::Unwanted => false,
        };
        if suits && !is_retired {
            Ok(())
        } else {
            Err(RecycleError::message("it may be to the wrong server"))
        }
    }
}

/// The server's host or socket, and its port.
pub(crate) fn place(server: &PgConnectOptions) -> String {
    let port = server.get_port();
    match server.get_socket() {
        Some(folder) => format!("{}:{port}", folder.display()),
        None => format!("{}:{port}", server.get_host()),
    }
}

fn unwanted(role: Role) -> sqlx::Error {
    let problem = match role {
        Role::Writable => "it takes writes, which target_session_attrs rules out",
        Role::ReadOnly => "it is read-only",
        Role::Standby => "it is a read-only standby",
    };
    io::Error::other(problem).into()
}

/// One error for all the servers. A lone server's own answer keeps its SQLSTATE.
fn unreachable(mut failures: Vec<(&PgConnectOptions, sqlx::Error)>) -> sqlx::Error {
    let causes: Vec<_> = failures
        .iter()
        .map(|(server, error)| format!("{}: {}", place(server), crate::describe(error)))
        .collect();
    let kind = match failures.pop() {
        Some((_, sqlx::Error::Io(cause))) => cause.kind(),
        Some((_, answer)) if failures.is_empty() => return answer,
        _ => io::ErrorKind::Other,
    };
    let message = format!("cannot connect to Postgres at {}", causes.join("; or at "));
    io::Error::new(kind, message).into()
}
