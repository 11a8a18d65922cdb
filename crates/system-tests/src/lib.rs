//! Tests of the programs as processes, on real servers.
