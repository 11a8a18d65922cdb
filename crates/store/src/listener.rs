//! The one kind of connection that keeps state between transactions: a session that listens.

use std::time::Duration;

use sqlx::postgres::{PgListener, PgPoolOptions};
use sqlx::{Executor, Row};

use crate::Db;
use crate::tx::no_answer;

const APPLICATION_NAME: &str = "holdfast-listener";

/// A pooler gives its clients sessions that it started itself, and then SETs their names.
const IS_OWN_SESSION: &str = "
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_settings
        WHERE name = 'application_name' AND source = 'client' AND setting = 'holdfast-listener')";

/// A listener that does not read would keep every notification of the server from being freed.
const END_IF_FROZEN: &str = "SET idle_session_timeout = '30s'; SET tcp_user_timeout = '30s'";

pub(crate) struct Listener {
    session: PgListener,
    deadline: Duration,
}

impl Listener {
    /// Gives `None` through a pooler, where it would leave its state to other clients.
    pub async fn open(db: &Db, channel: &str) -> sqlx::Result<Option<Self>> {
        let server = db.server().await?.application_name(APPLICATION_NAME);
        let open = async {
            let pool = PgPoolOptions::new().max_connections(1);
            let mut session = PgListener::connect_with(&pool.connect_lazy_with(server)).await?;
            session.eager_reconnect(false);
            let answer = session.fetch_one(IS_OWN_SESSION).await?;
            if !answer.try_get::<bool, _>(0)? {
                return Ok(None);
            }
            session.execute(END_IF_FROZEN).await?;
            session.listen(channel).await?;
            Ok(Some(session))
        };
        let deadline = db.connect_timeout();
        let session = within(deadline, open).await?;
        Ok(session.map(|session| Self { session, deadline }))
    }

    /// Waits for a notification. It is safe to cancel.
    pub async fn next(&mut self) -> sqlx::Result<()> {
        let heard = self.session.try_recv().await?;
        let closed = || std::io::Error::other("the connection closed").into();
        heard.map(drop).ok_or_else(closed)
    }

    /// Returns whether `holdfast.wake` notifies at all on this server.
    pub async fn ping(&mut self) -> sqlx::Result<bool> {
        let sql = "SELECT current_setting('synchronous_standby_names') = ''";
        let answer = within(self.deadline, self.session.fetch_one(sql));
        answer.await?.try_get(0)
    }
}

async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let ended = tokio::time::timeout(deadline, work).await;
    ended.map_err(|_| no_answer(deadline))?
}
