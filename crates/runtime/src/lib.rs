//! What every daemon shares: settings, telemetry, health, access control and supervision.
