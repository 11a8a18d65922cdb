//! Real servers, processes and fault injection for the tests.
