//! What a caller may do.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Right {
    Read,
    /// And read.
    Write,
}
