//! Stops a read that has run out of time, or that nobody waits for any more.
//!
//! A deadline belongs to the thread that works for the request, and [`Deadline::check`] stops the
//! work by unwinding. So a long loop needs one line, and no caller can take the stop for a failure
//! to fall back from. Only code that changes nothing may check.

use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Until then nobody asks whether the client is still there.
const GRACE: Duration = Duration::from_millis(50);
const ROUNDS_BETWEEN_CHECKS: usize = 32;

thread_local! {
    static CURRENT: RefCell<Deadline> = const { RefCell::new(Deadline::NONE) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("the query ran past its time limit of {0:?}")]
    Overdue(Duration),
    #[error("the query was cancelled")]
    Abandoned,
}

#[derive(Clone)]
pub struct Deadline(Option<Arc<Terms>>);

struct Terms {
    started: Instant,
    limit: Mutex<Duration>,
    is_brief: bool,
    is_abandoned: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Deadline {
    /// For work that must run to its end.
    pub const NONE: Self = Self(None);

    /// The `limit` counts from now.
    pub fn new(
        limit: Option<Duration>,
        is_abandoned: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::start(limit.unwrap_or(Duration::MAX), false, Box::new(is_abandoned))
    }

    /// For a thread that must not be held up: its work also stops where it would wait, or could not check.
    pub fn brief(limit: Duration) -> Self {
        Self::start(limit, true, Box::new(|| false))
    }

    fn start(
        limit: Duration,
        is_brief: bool,
        is_abandoned: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        let (started, limit) = (Instant::now(), Mutex::new(limit));
        Self(Some(Arc::new(Terms { started, limit, is_brief, is_abandoned })))
    }

    pub(crate) fn is_brief() -> bool {
        CURRENT.with_borrow(|current| current.0.as_ref().is_some_and(|terms| terms.is_brief))
    }

    /// Before a wait, or long work that cannot check.
    pub(crate) fn stop_if_brief() {
        if Self::is_brief() {
            resume_unwind(Box::new(Stopped::Abandoned));
        }
    }

    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub fn limit(&self) -> Option<Duration> {
        self.0.as_ref().map(|terms| *terms.limit.lock()).filter(|limit| *limit < Duration::MAX)
    }

    pub fn shorten(&self, limit: Duration) {
        if let Some(terms) = &self.0 {
            let mut own = terms.limit.lock();
            *own = limit.min(*own);
        }
    }

    /// For work on other threads, which cannot unwind to the request's.
    pub fn has_passed(&self) -> bool {
        self.0.as_ref().is_some_and(|terms| terms.verdict().is_some())
    }

    /// Unwinds to [`Self::enforce`], if the current deadline has passed.
    pub fn check() {
        if let Some(stopped) = CURRENT.with_borrow(|current| current.0.as_ref()?.verdict()) {
            // Unlike a panic, this reports nothing.
            resume_unwind(Box::new(stopped));
        }
    }

    /// For a loop whose rounds may be quicker than a look at the clock.
    #[inline]
    pub fn check_in(round: usize) {
        if round % ROUNDS_BETWEEN_CHECKS == ROUNDS_BETWEEN_CHECKS - 1 {
            Self::check();
        }
    }

    /// Makes it the current one meanwhile.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Deadline);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.with_borrow_mut(|current| std::mem::swap(current, &mut self.0));
            }
        }
        let _outer = Restore(CURRENT.replace(self.clone()));
        work()
    }

    /// As [`Self::during`], on whichever threads poll the work.
    pub async fn cover<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| self.during(|| work.as_mut().poll(context))).await
    }

    /// As [`Self::cover`], and ends the unwinding of [`Self::check`].
    pub async fn enforce<T>(self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        let mut work = pin!(work);
        poll_fn(|context| {
            match catch_unwind(AssertUnwindSafe(|| self.during(|| work.as_mut().poll(context)))) {
                Ok(progress) => progress.map(Ok),
                Err(payload) => match payload.downcast() {
                    Ok(stopped) => Poll::Ready(Err(*stopped)),
                    Err(panic) => resume_unwind(panic),
                },
            }
        })
        .await
    }
}

impl Terms {
    fn verdict(&self) -> Option<Stopped> {
        let (elapsed, limit) = (self.started.elapsed(), *self.limit.lock());
        if elapsed >= limit {
            return Some(Stopped::Overdue(limit));
        }
        (elapsed > GRACE && (self.is_abandoned)()).then_some(Stopped::Abandoned)
    }
}
