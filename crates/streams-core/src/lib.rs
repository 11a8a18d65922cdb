//! Redis Streams inboxes: publish, presence, takeover, jobs and dead letters.
