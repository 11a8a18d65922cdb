//! Messages to systemd. Outside a `Type=notify` unit they go nowhere.

use std::time::Duration;

pub(crate) use sd_notify::NotifyState;

pub(crate) fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// How often to feed the unit's watchdog, if it has one.
pub(crate) fn watchdog_interval() -> Option<Duration> {
    sd_notify::watchdog_enabled().map(|timeout| timeout / 3)
}
