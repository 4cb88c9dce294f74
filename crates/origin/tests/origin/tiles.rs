//! Tiles over a stand-in for a table, whose one aggregate is the sum of its rows' values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use panewise_engine::{Clock, ManualClock};
use panewise_model::{Closed, Duration, Keys, Layout, Span, Spans, Timestamp, View};
use panewise_origin::OriginError;
use panewise_origin::tables::{
    Asked, Budget, Changes, Comparable, Key, Literal, Measurement, Memory, Number, Outcome, Print,
    Query, Result, Rows, Selection, Source, State, System, Tables, Test, Whole,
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
    refuses_lifting: bool,
    is_silent: bool,
    has_other_types: bool,
    /// All that fills have read.
    filled: Duration,
}

#[derive(Clone, Default)]
struct Table(Arc<Mutex<Stored>>);

/// Its one other column, which is NULL in some rows.
fn service(time: Timestamp) -> Option<i64> {
    Some(time.millis() / 1_000 % 7).filter(|number| *number > 0)
}

impl Table {
    fn insert(&self, time: Timestamp, value: i128) {
        let mut stored = self.0.lock();
        stored.rows.push((time, value));
        stored.changed.insert(Span::inclusive(time, time));
    }

    fn within(&self, selection: &Selection, spans: &[Span]) -> Vec<(Timestamp, i128)> {
        let passes = |(time, _): &(Timestamp, i128)| {
            let is_its_own = |value: &Literal| service(*time) == value.content.parse::<i64>().ok();
            spans.iter().any(|it| it.contains(*time))
                && selection.tests.iter().all(|test| test.values.iter().any(is_its_own))
        };
        self.0.lock().rows.iter().copied().filter(passes).collect()
    }

    fn sum(&self, selection: &Selection, spans: &[Span]) -> i128 {
        self.within(selection, spans).iter().map(|(_, value)| value).sum()
    }

    fn slots(
        &self,
        selection: &Selection,
        lifted: &[String],
        spans: &[Span],
        width: Duration,
    ) -> BTreeMap<i64, (Rows, Print)> {
        let mut slots = BTreeMap::<_, (Rows, Print)>::new();
        for (time, units) in self.within(selection, spans) {
            let (rows, print) = slots.entry(time.micros() / width.micros()).or_default();
            let state = State::Sum(Some(Number::Exact { units, scale: 0 }));
            let text = service(time).map(|number| number.to_string().into_boxed_str());
            rows.add(&Key::from(vec![text; lifted.len()]), &[state]).unwrap();
            print.add(1, units);
        }
        slots
    }
}

fn total(rows: &Rows) -> i128 {
    rows.iter().map(|(_, states)| states[0].finish(0.0).unwrap().to_f64() as i128).sum()
}

impl System for Table {
    type Plan = Query;
    type Watch = ();

    async fn plan(&self, query: &Query) -> Result<Query> {
        if self.0.lock().refuses_lifting && !query.lifted.is_empty() {
            return Err(OriginError::Unsuited("only the origin can test it".into()));
        }
        self.confirm(query).await.map(|()| query.clone())
    }

    async fn confirm(&self, _: &Query) -> Result<()> {
        let has_other_types = self.0.lock().has_other_types;
        if has_other_types { Err(OriginError::Unsuited("it has two types".into())) } else { Ok(()) }
    }

    fn key_text(_: &Query, _: usize, value: &Literal) -> Option<String> {
        value.printed(Comparable::Integer).map(str::to_owned)
    }

    async fn measure(&self, _: &Source, _: &str, _: Span) -> Result<Measurement> {
        Ok(Measurement { rows_per_second: 1.0, distinct: 6 })
    }

    async fn fill(
        &self,
        plan: &Query,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, (Rows, Print)>> {
        let slots = self.slots(&plan.selection, &plan.lifted, spans, width);
        let mut stored = self.0.lock();
        stored.filled = spans.iter().fold(stored.filled, |all, span| all + span.length());
        if stored.fails_fills { Err(OriginError::Unreachable("down".into())) } else { Ok(slots) }
    }

    async fn prints(
        &self,
        selection: &Selection,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, Print>> {
        let slots = self.slots(selection, &[], spans, width);
        Ok(slots.into_iter().map(|(slot, (_, print))| (slot, print)).collect())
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
        _: &Query,
        selection: &Selection,
        spans: &[Span],
        rows: Rows,
    ) -> Result<Option<String>> {
        Ok((total(&rows) != self.sum(selection, spans)).then(|| "the sum differs".to_owned()))
    }
}

struct Rig {
    table: Table,
    tables: Tables<Table>,
    memory: Memory<Table>,
    clock: Arc<ManualClock>,
    /// What a forwarded request is said to cost.
    origin_time: std::time::Duration,
    /// The tests of `service` in its requests, such as `1|2 2|3`.
    picked: String,
}

impl Rig {
    fn new(is_prompt: bool) -> Self {
        let (table, clock) = (Table::default(), Arc::new(ManualClock::new(START)));
        table.0.lock().is_prompt = is_prompt;
        (0..400).for_each(|row| table.insert(START - Duration::from_secs(row * 251), 1));
        let budget = Budget { allowance: 0.0, memory_bytes: usize::MAX };
        let tables = Tables::new(table.clone(), budget, Arc::clone(&clock) as _);
        let origin_time = std::time::Duration::from_secs(100);
        Self { table, tables, memory: Memory::default(), clock, origin_time, picked: String::new() }
    }

    fn last_day(&self) -> Span {
        Span::new(self.clock.now() - DAY, self.clock.now())
    }

    async fn pass(&mut self, secs: i64) {
        self.clock.set(self.clock.now() + Duration::from_secs(secs));
        self.tables.round(&mut self.memory).await;
    }

    fn asked(&self, picked: &str) -> Asked {
        let literal = |content: &str| Literal { content: content.into(), is_quoted: false };
        let source = Source { table: "t".into(), time: "ts".into() };
        let mut selection = Selection::untested(source, String::new());
        for text in picked.split_whitespace() {
            let (column, values) = ("service".to_owned(), text.split('|').map(literal).collect());
            selection.wholes.push(Whole { columns: vec![column.clone()], text: text.into() });
            selection.tests.push(Test { column, values, text: text.into() });
        }
        let query =
            Query { selection, text: String::new(), assumes_utc: false, lifted: Vec::new() };
        Asked::new(query, self.last_day())
    }

    /// As a plan does once `service` has been seen to vary.
    fn lift(&self) {
        let leaf = self.asked("").leaf();
        let (kind, input) = (leaf.measures[0].state(), leaf.measures[0].input.clone());
        self.tables.set_views(std::iter::once(View {
            source: leaf.source,
            filter: leaf.filter,
            keys: Keys::by(["service"]),
            layout: Layout::Panes { width: Duration::from_mins(1), closed: Closed::Start },
            states: vec![panewise_model::State { kind, input }],
        }));
    }

    /// How far the answer is off, and how much of its range the origin read; `None` if forwarded.
    fn ask(&self) -> Option<(i128, Duration)> {
        let (mut asked, span) = (self.asked(&self.picked), self.last_day());
        let Some(pinned) = self.tables.pin(&mut asked) else {
            self.tables.note(&asked, Outcome::Forwarded(self.origin_time));
            return None;
        };
        self.tables.note(&asked, Outcome::Served(Default::default()));
        let gaps = Vec::from_iter(pinned.gaps.iter().map(|gap| gap.intersect(span)));
        let found = total(&pinned.rows().unwrap()) + self.table.sum(&pinned.selection, &gaps);
        let read = gaps.iter().fold(Duration::ZERO, |all, gap| all + gap.length());
        Some((found - self.table.sum(&asked.query.selection, &[span]), read))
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
async fn a_plan_that_no_longer_holds_is_given_up_though_no_row_has_changed() {
    let mut rig = Rig::new(false);
    assert!(rig.refresh(10).await.is_some());
    rig.table.0.lock().has_other_types = true;
    assert_eq!(rig.refresh(4).await, None);
    rig.table.0.lock().has_other_types = false;
    assert_eq!(rig.refresh(10).await.unwrap().0, 0);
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

#[tokio::test]
async fn values_of_a_lifted_column_that_nobody_has_asked_for_are_served_at_once_and_exactly() {
    for is_prompt in [true, false] {
        let mut rig = Rig { picked: "1".into(), ..Rig::new(is_prompt) };
        let mut random = Xoshiro256PlusPlus::seed_from_u64(4);
        rig.lift();
        rig.refresh(10).await;
        for round in 100..200 {
            let late = Duration::from_secs(random.random_range(0..90_000));
            rig.table.insert(rig.clock.now() - late, random.random_range(1..9));
            // No row has the round's number, which makes each test a new one.
            let [a, b, c] = [(); 3].map(|()| random.random_range(0..8_u8));
            let tests = [format!("{a}|{round}|{b}"), format!("{c}|{b}")];
            rig.picked = tests[..random.random_range(0..3_usize)].join(" ");
            let (error, read) = rig.refresh(1).await.unwrap();
            assert!(error == 0 && read < Duration::from_mins(4), "{}: {error}", rig.picked);
        }
        assert_eq!(rig.tables.tally.mismatches.load(Ordering::Relaxed), 0);
    }
}

#[tokio::test]
async fn each_value_gets_its_own_view_where_that_of_all_is_unsuited_or_cannot_tell() {
    for (refuses_lifting, other) in [(true, "2"), (false, "02")] {
        let mut rig = Rig { picked: "1".into(), ..Rig::new(true) };
        rig.table.0.lock().refuses_lifting = refuses_lifting;
        rig.lift();
        assert_eq!(rig.refresh(10).await.unwrap().0, 0);
        rig.picked = other.into();
        assert_eq!(rig.refresh(1).await, None);
        assert_eq!(rig.refresh(10).await.unwrap().0, 0);
    }
}

#[tokio::test]
async fn a_value_that_fails_pauses_no_other() {
    let mut rig = Rig { picked: "1".into(), ..Rig::new(true) };
    rig.lift();
    rig.refresh(10).await;
    let is_served = |rig: &Rig, picked: &str| rig.tables.pin(&mut rig.asked(picked)).is_some();
    let mut failing = rig.asked("2");
    assert!(rig.tables.pin(&mut failing).is_some());
    rig.tables.note(&failing, Outcome::Failed);
    assert!(is_served(&rig, "3") && !is_served(&rig, "2"));
    rig.pass(2).await;
    assert!(is_served(&rig, "2"));
}

#[tokio::test]
async fn a_column_is_measured_once_answered_requests_differ_in_it_and_its_table_is_followed() {
    let mut rig = Rig::new(true);
    let mut both = ["1", "2"].map(|picked| rig.asked(picked));
    for asked in &mut both {
        assert!(rig.tables.pin(asked).is_none());
    }
    rig.pass(1).await;
    assert_eq!(rig.tables.statistics("t"), None);

    for asked in &both {
        rig.tables.note(asked, Outcome::Forwarded(rig.origin_time));
    }
    rig.table.0.lock().is_silent = true;
    rig.pass(1).await;
    assert_eq!(rig.tables.statistics("t"), None);

    rig.table.0.lock().is_silent = false;
    rig.pass(61).await;
    assert_eq!(rig.tables.statistics("t").unwrap().distinct["service"], 6);
}
