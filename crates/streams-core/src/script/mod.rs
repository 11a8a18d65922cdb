//! Running Lua, with typed arguments and replies.
//!
//! A script is declared by a struct. Lua sees its fields as `args`, and answers with a `record`
//! that [`reply`] reads into the declared type. Lua takes `null` for true, so an optional field
//! must be skipped when it is `None`.
//!
//! Redis does not roll a script back. So a script passes no list to `unpack` whole, expects any key
//! to be missing, and orders its writes so that stopping between two of them loses nothing.

pub(crate) mod reply;

use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::{Error, Redis};
use crate::keys::Slot;
use crate::meters::Op;

/// Declares a script: its arguments, its reply, its metric label, its [`Access`], the functions
/// in [`library`] that it needs, and its file.
macro_rules! script {
    ($args:ty => $reply:ty, $op:ident, $access:ident, $library:ident, $file:literal) => {
        impl $crate::script::Script for $args {
            type Reply = $reply;

            fn source() -> &'static $crate::script::Source {
                static SOURCE: $crate::script::Source = $crate::script::Source::new(
                    $crate::meters::Op::$op,
                    $crate::script::Access::$access,
                    $crate::script::library::$library,
                    include_str!($file),
                );
                &SOURCE
            }
        }
    };
}
pub(crate) use script;

/// The Lua that comes between `common.lua` and a script. `.ci/luacheckrc` has the same lists.
/// Redis makes each of a library's functions anew for every call, so a script takes the smallest.
/// Lua allows 200 locals at the top level, and `sync.lua` with its library has them all.
pub(crate) mod library {
    macro_rules! job_events {
        () => {
            concat!(
                include_str!("../jobs/lib/deferred.lua"),
                include_str!("../jobs/lib/state.lua"),
                include_str!("../jobs/lib/packed.lua"),
                include_str!("../jobs/lib/frames.lua"),
            )
        };
    }

    macro_rules! jobs {
        () => {
            concat!(
                job_events!(),
                include_str!("../jobs/lib/lists.lua"),
                include_str!("../jobs/lib/split.lua"),
                include_str!("../jobs/lib/records.lua"),
                include_str!("../jobs/lib/health.lua"),
                include_str!("../jobs/lib/queues.lua"),
                include_str!("../jobs/lib/tallies.lua"),
                include_str!("../jobs/lib/steps.lua"),
                include_str!("../jobs/lib/dispatch.lua"),
                include_str!("../jobs/lib/attempts.lua"),
                include_str!("../jobs/lib/writing.lua"),
            )
        };
    }

    pub const NONE: &str = "";
    pub const INBOX: &str = include_str!("../inbox/lib.lua");
    pub const CHANNELS: &str = include_str!("../channels/lib.lua");
    pub const JOB_EVENTS: &str = job_events!();
    pub const JOBS: &str = jobs!();
    pub const JOB_RESULTS: &str = concat!(jobs!(), include_str!("../jobs/lib/results.lua"));
    pub const JOB_VIEWS: &str = concat!(jobs!(), include_str!("../jobs/lib/views.lua"));
}

pub(crate) trait Script: Serialize {
    type Reply: DeserializeOwned;

    fn source() -> &'static Source;
}

/// What Redis lets a script do.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// Any write is an error.
    Reads,
    /// It runs at the memory limit too, or nothing would drain, unless it is called as new work.
    Writes,
}

pub(crate) struct Source {
    op: Op,
    access: Access,
    library: &'static str,
    body: &'static str,
    usual: OnceLock<Compiled>,
    as_new_work: OnceLock<Compiled>,
}

struct Compiled {
    text: String,
    hash: String,
}

impl Source {
    pub const fn new(op: Op, access: Access, library: &'static str, body: &'static str) -> Self {
        Self {
            op,
            access,
            library,
            body,
            usual: OnceLock::new(),
            as_new_work: OnceLock::new(),
        }
    }

    fn compiled(&self, is_new_work: bool) -> &Compiled {
        let (cell, shebang) = match (self.access, is_new_work) {
            (Access::Reads, _) => (&self.usual, "#!lua flags=no-writes\n"),
            (Access::Writes, false) => (&self.usual, "#!lua flags=allow-oom\n"),
            (Access::Writes, true) => (&self.as_new_work, "#!lua\n"),
        };
        cell.get_or_init(|| {
            // Lua allows a function 200 locals, and the library of jobs has most of that.
            let body = format!("return (function()\n{}\nend)()", self.body);
            let text = [shebang, include_str!("common.lua"), self.library, &body].concat();
            let hash = redis::Script::new(&text).get_hash().to_owned();
            Compiled { text, hash }
        })
    }
}

/// Runs scripts on the keys of one Cluster slot.
pub(crate) struct Runner<'a> {
    redis: &'a Redis,
    slot: Slot,
    /// What Lua sees as `cfg`, in JSON.
    config: &'a str,
    is_new_work: bool,
}

impl<'a> Runner<'a> {
    pub fn new(redis: &'a Redis, slot: Slot, config: &'a str) -> Self {
        Self {
            redis,
            slot,
            config,
            is_new_work: false,
        }
    }

    /// New work is refused at the memory limit.
    pub fn new_work(self, is_new_work: bool) -> Self {
        Self {
            is_new_work,
            ..self
        }
    }

    pub fn on(self, redis: &'a Redis) -> Self {
        Self { redis, ..self }
    }

    pub async fn run<S: Script>(self, script: &S) -> Result<S::Reply, Error> {
        self.run_with_tail(script, &[]).await
    }

    /// `tail` arrives from `ARGV[3]` on. It spares Lua the decoding of bulky text.
    pub async fn run_with_tail<S: Script>(
        self,
        script: &S,
        tail: &[&str],
    ) -> Result<S::Reply, Error> {
        let source = S::source();
        let compiled = source.compiled(self.is_new_work);
        let args = serde_json::to_vec(script).map_err(|_| Error::unexpected())?;
        let command = |name, script| {
            let mut command = redis::cmd(name);
            command.arg(script);
            // Neither declared key ever exists. While a slot moves, Redis therefore refuses the
            // script on both nodes, and it can never meet half of the keys that it derives.
            command.arg((2, self.slot.key(""), self.slot.key("-")));
            command.arg(self.config).arg(&args).arg(tail);
            command
        };
        let by_hash = command("EVALSHA", &compiled.hash);
        match self.redis.query(source.op, &by_hash).await {
            Err(Error::NoScript) => {
                let in_full = command("EVAL", &compiled.text);
                self.redis.query(source.op, &in_full).await
            }
            reply => reply,
        }
    }
}
