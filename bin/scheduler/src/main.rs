//! Delivers messages and jobs to WebSockets across instances.

fn main() {}
