//! The operator's tool for every Holdfast daemon.

fn main() {}
