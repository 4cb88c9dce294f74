//! The names of Panewise's own HTTP headers.

pub const ROUTE: &str = "x-panewise-route";
pub const ERROR: &str = "x-panewise-error";
pub const AS_OF: &str = "x-panewise-as-of";
pub const BYPASS: &str = "x-panewise-bypass";
pub const TIME: &str = "x-panewise-time";
