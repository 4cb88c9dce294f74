//! Tiles over a stand-in for a table, whose one aggregate is the sum of its rows' values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use panewise_engine::{Clock, ManualClock};
use panewise_model::{Duration, Span, Spans, Timestamp};
use panewise_origin::OriginError;
use panewise_origin::tables::{
    Asked, Budget, Changes, Key, Literal, Measurement, Memory, Number, Outcome, Print, Query,
    Result, Rows, Selection, Source, State, System, Tables,
};
use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const START: Timestamp = Timestamp::from_secs(1_700_000_123);
const DAY: Duration = Duration::from_mins(1_440);

#[derive(Default)]
struct Stored {
    rows: Vec<(Timestamp, i128)>,
    changed: Spans,
    /// Whether it tells which times have changed, and not just that some have.
    is_prompt: bool,
    fails_fills: bool,
    is_silent: bool,
    /// All that fills have read.
    filled: Duration,
}

#[derive(Clone, Default)]
struct Table(Arc<Mutex<Stored>>);

impl Table {
    fn insert(&self, time: Timestamp, value: i128) {
        let mut stored = self.0.lock();
        stored.rows.push((time, value));
        stored.changed.insert(Span::inclusive(time, time));
    }

    fn within(&self, spans: &[Span]) -> Vec<(Timestamp, i128)> {
        let is_inside = |(time, _): &(Timestamp, i128)| spans.iter().any(|it| it.contains(*time));
        self.0.lock().rows.iter().copied().filter(is_inside).collect()
    }

    fn sum(&self, spans: &[Span]) -> i128 {
        self.within(spans).iter().map(|(_, value)| value).sum()
    }

    fn slots(&self, spans: &[Span], width: Duration) -> BTreeMap<i64, (Rows, Print)> {
        let mut slots = BTreeMap::<_, (Rows, Print)>::new();
        for (time, units) in self.within(spans) {
            let (rows, print) = slots.entry(time.micros() / width.micros()).or_default();
            let state = State::Sum(Some(Number::Exact { units, scale: 0 }));
            rows.add(&Key::default(), &[state]).unwrap();
            print.add(1, units);
        }
        slots
    }
}

fn total(rows: &Rows) -> i128 {
    rows.iter().map(|(_, states)| states[0].finish(0.0).unwrap().to_f64() as i128).sum()
}

impl System for Table {
    type Plan = ();
    type Watch = ();

    async fn plan(&self, _: &Query) -> Result<()> {
        Ok(())
    }

    fn key_text((): &(), _: usize, _: &Literal) -> Option<String> {
        None
    }

    async fn measure(&self, _: &Source, _: &str, _: Span) -> Result<Measurement> {
        Err(OriginError::Unsuited("it has no other column".into()))
    }

    async fn fill(
        &self,
        (): &(),
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, (Rows, Print)>> {
        let slots = self.slots(spans, width);
        let mut stored = self.0.lock();
        stored.filled = spans.iter().fold(stored.filled, |all, span| all + span.length());
        if stored.fails_fills { Err(OriginError::Unreachable("down".into())) } else { Ok(slots) }
    }

    async fn prints(
        &self,
        _: &Selection,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, Print>> {
        Ok(self.slots(spans, width).into_iter().map(|(slot, (_, print))| (slot, print)).collect())
    }

    async fn changes(&self, _: &Source, (): &mut ()) -> Result<Changes> {
        let mut stored = self.0.lock();
        let (changed, is_prompt) = (std::mem::take(&mut stored.changed), stored.is_prompt);
        let anywhere = Spans::from_iter((!changed.is_empty()).then_some(Span::ALL));
        match is_prompt {
            _ if stored.is_silent => Err(OriginError::Unreachable("down".into())),
            true => Ok(Changes { dirty: changed, is_prompt, ..Changes::default() }),
            false => Ok(Changes { suspect: anywhere, ..Changes::default() }),
        }
    }

    async fn audit(
        &self,
        (): &(),
        _: &Selection,
        spans: &[Span],
        rows: Rows,
    ) -> Result<Option<String>> {
        Ok((total(&rows) != self.sum(spans)).then(|| "the sum differs".to_owned()))
    }
}

struct Rig {
    table: Table,
    tables: Tables<Table>,
    memory: Memory<Table>,
    clock: Arc<ManualClock>,
    /// What a forwarded request is said to cost.
    origin_time: std::time::Duration,
}

impl Rig {
    fn new(is_prompt: bool) -> Self {
        let (table, clock) = (Table::default(), Arc::new(ManualClock::new(START)));
        table.0.lock().is_prompt = is_prompt;
        (0..400).for_each(|row| table.insert(START - Duration::from_secs(row * 251), 1));
        let budget = Budget { allowance: 0.0, memory_bytes: usize::MAX };
        let tables = Tables::new(table.clone(), budget, Arc::clone(&clock) as _);
        let origin_time = std::time::Duration::from_secs(100);
        Self { table, tables, memory: Memory::default(), clock, origin_time }
    }

    fn last_day(&self) -> Span {
        Span::new(self.clock.now() - DAY, self.clock.now())
    }

    async fn pass(&mut self, secs: i64) {
        self.clock.set(self.clock.now() + Duration::from_secs(secs));
        self.tables.round(&mut self.memory).await;
    }

    /// How far the answer is off, and how much of its range the origin read; `None` if forwarded.
    fn ask(&self) -> Option<(i128, Duration)> {
        let source = Source { table: "t".into(), time: "ts".into() };
        let selection = Selection::untested(source, String::new());
        let (query, span) = (
            Query { selection, text: String::new(), assumes_utc: false, lifted: Vec::new() },
            self.last_day(),
        );
        let mut asked = Asked::new(query, span);
        let Some(pinned) = self.tables.pin(&mut asked) else {
            self.tables.note(&asked, Outcome::Forwarded(self.origin_time));
            return None;
        };
        self.tables.note(&asked, Outcome::Served(Default::default()));
        let gaps = Vec::from_iter(pinned.gaps.iter().map(|gap| gap.intersect(span)));
        let found = total(&pinned.rows().unwrap()) + self.table.sum(&gaps);
        let read = gaps.iter().fold(Duration::ZERO, |all, gap| all + gap.length());
        Some((found - self.table.sum(&[span]), read))
    }

    /// The last of so many refreshes, three seconds apart.
    async fn refresh(&mut self, times: usize) -> Option<(i128, Duration)> {
        let mut answer = None;
        for _ in 0..times {
            self.pass(3).await;
            answer = self.ask();
        }
        answer
    }

    fn take_filled(&self) -> Duration {
        std::mem::take(&mut self.table.0.lock().filled)
    }
}

#[tokio::test]
async fn a_sliding_range_stays_exact_under_late_rows_and_leaves_the_origin_only_its_edges() {
    for is_prompt in [true, false] {
        let (mut rig, mut random) = (Rig::new(is_prompt), Xoshiro256PlusPlus::seed_from_u64(9));
        assert_eq!(rig.refresh(2).await, None);
        rig.refresh(8).await;
        for _ in 0..400 {
            let late = Duration::from_secs(random.random_range(0..90_000));
            rig.table.insert(rig.clock.now() - late, random.random_range(1..9));
            rig.pass(random.random_range(2..20)).await;
            let (error, read) = rig.refresh(1).await.unwrap();
            assert!(error == 0 && read < Duration::from_mins(4), "{error}, {read}");
        }
        assert_eq!(rig.tables.tally.mismatches.load(Ordering::Relaxed), 0);
    }
}

#[tokio::test]
async fn a_late_row_costs_one_tile_and_an_idle_view_nothing() {
    for is_prompt in [true, false] {
        let mut rig = Rig::new(is_prompt);
        rig.refresh(10).await;
        rig.take_filled();
        rig.table.insert(START - Duration::from_mins(600), 5);
        assert_eq!(rig.refresh(1).await.unwrap().0, 0);
        assert!((Duration::from_mins(60)..Duration::from_mins(65)).contains(&rig.take_filled()));

        rig.table.insert(START - Duration::from_mins(600), 5);
        rig.pass(100).await;
        assert_eq!(rig.take_filled(), Duration::ZERO);
    }
}

#[tokio::test]
async fn a_failed_fill_leaves_its_range_to_the_origin() {
    let mut rig = Rig::new(true);
    rig.refresh(10).await;
    rig.table.0.lock().fails_fills = true;
    rig.table.insert(START - Duration::from_mins(600), 5);
    for _ in 0..5 {
        let answer = rig.refresh(1).await;
        assert!(answer.is_none_or(|(error, read)| error == 0 && read > Duration::from_mins(60)));
    }
    rig.table.0.lock().fails_fills = false;
    let (error, read) = rig.refresh(10).await.unwrap();
    assert!(error == 0 && read < Duration::from_mins(4));
}

#[tokio::test]
async fn tiles_pass_their_bound_while_changes_cannot_be_followed() {
    let mut rig = Rig::new(true);
    rig.refresh(10).await;
    rig.table.0.lock().is_silent = true;
    assert!(rig.refresh(3).await.is_some());
    assert_eq!(rig.refresh(1).await, None);

    let mut rig = Rig::new(false);
    rig.refresh(10).await;
    rig.table.0.lock().is_silent = true;
    rig.table.insert(START - Duration::from_mins(100), 5);
    let (error, read) = rig.refresh(21).await.unwrap();
    assert!(error == 0 && read > Duration::from_mins(120));
    assert_eq!(rig.refresh(1_200).await, None);
}

#[tokio::test]
async fn an_audit_finds_a_change_that_was_never_reported() {
    let mut rig = Rig::new(true);
    rig.refresh(10).await;
    rig.table.0.lock().rows[100].1 += 7;
    assert_eq!(rig.refresh(1).await.unwrap().0, -7);
    assert_eq!(rig.refresh(210).await.unwrap().0, 0);
}

#[tokio::test]
async fn a_query_that_costs_the_origin_nothing_gets_no_view() {
    let mut rig = Rig { origin_time: Default::default(), ..Rig::new(true) };
    assert_eq!(rig.refresh(20).await, None);
    assert_eq!(rig.take_filled(), Duration::ZERO);
}
