//! The PostgreSQL protocol and the file loader. They share a binary, since linking one is slow.

mod client;
mod load;
mod protocol;
