//! The SQL front end.
