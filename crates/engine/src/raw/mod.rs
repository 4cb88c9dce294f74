//! Raw samples: an uncompressed tail for each series, and compressed blocks behind it.

pub mod block;
mod codec;
mod histogram_codec;
mod packing;
pub mod partition;
pub mod shard;
