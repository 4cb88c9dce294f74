//! Reads that pass the views by, so that an answer can be checked against raw data.

use std::cell::Cell;

thread_local! {
    static BYPASSED: Cell<bool> = const { Cell::new(false) };
}

/// The reads that `work` starts on this thread use no view, whichever front end makes them.
pub fn without_views<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            BYPASSED.set(self.0);
        }
    }
    let _restore = Restore(BYPASSED.replace(true));
    work()
}

pub fn views_are_bypassed() -> bool {
    BYPASSED.get()
}
