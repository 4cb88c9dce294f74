//! The ClickHouse interface, through its request handler. Expected texts are ClickHouse's own;
//! checks/clickhouse.py compares far more against ClickHouse itself.

mod dialect;
mod formats;
mod interface;
mod server;
mod views;
