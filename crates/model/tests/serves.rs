//! Each refusal, with its reason.

use panewise_model::*;

fn secs(secs: i64) -> Duration {
    Duration::from_secs(secs)
}

fn every(step: i64, phase: i64) -> Schedule {
    Schedule::Every(Grid::new(secs(step), secs(phase)))
}

fn equals(key: &str, value: &str) -> Filter {
    Filter::from_iter([Predicate::Key(key.into(), Test::Equals(value.into()))])
}

fn sum_over(window: i64) -> Aggregation {
    Aggregation {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        window: Window::trailing(secs(window), Duration::ZERO),
        bucket: None,
        per_series: None,
        keys: Keys::by(["a"]),
        measures: vec![Statistic::Sum.into()],
    }
}

fn panes(width: i64) -> View {
    View {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        keys: Keys::by(["a", "b"]),
        layout: Layout::Panes { width: secs(width), closed: Closed::End },
        states: vec![StateKind::Sum.into()],
    }
}

fn steps(step: i64, window: i64) -> View {
    let grid = Grid::new(secs(step), Duration::ZERO);
    View { layout: Layout::Steps { grid, window: secs(window), per_series: None }, ..panes(1) }
}

fn refusal(view: &View, aggregation: &Aggregation, schedule: Schedule) -> Option<Reason> {
    serves(view, aggregation, schedule, Edges::Refused).err()
}

#[test]
fn panes_must_divide_the_interval_of_their_reader() {
    assert_eq!(refusal(&panes(15), &sum_over(60), every(10, 0)), Some(Reason::PanesOffInterval));
    assert_eq!(refusal(&panes(10), &sum_over(60), every(15, 0)), Some(Reason::PanesOffInterval));
    assert_eq!(refusal(&panes(5), &sum_over(60), every(10, 0)), None);
    assert_eq!(refusal(&panes(5), &sum_over(60), every(15, 0)), None);
}

#[test]
fn panes_as_wide_as_the_window_still_need_its_phase_and_interval() {
    assert_eq!(refusal(&panes(20), &sum_over(20), every(20, 5)), Some(Reason::PanesOffPhase));
    assert_eq!(refusal(&panes(20), &sum_over(20), every(30, 0)), Some(Reason::PanesOffInterval));
    assert_eq!(refusal(&panes(5), &sum_over(20), every(20, 5)), None);
    assert_eq!(refusal(&panes(10), &sum_over(20), every(30, 0)), None);
    assert_eq!(refusal(&panes(10), &sum_over(25), every(30, 0)), Some(Reason::PanesOffWindow));
}

#[test]
fn raw_data_lets_panes_serve_ragged_windows() {
    let read = serves(&panes(20), &sum_over(50), every(7, 3), Edges::FromRawData).unwrap();
    assert!(read.ragged);
    let narrow = serves(&panes(60), &sum_over(50), every(7, 3), Edges::FromRawData);
    assert_eq!(narrow, Err(Reason::PanesTooWide));
}

#[test]
fn steps_serve_only_their_own_points_and_window() {
    assert_eq!(refusal(&steps(60, 60), &sum_over(60), every(60, 7)), Some(Reason::StepsOffPhase));
    assert_eq!(
        refusal(&steps(60, 60), &sum_over(60), every(90, 0)),
        Some(Reason::StepsOffInterval)
    );
    assert_eq!(refusal(&steps(60, 60), &sum_over(120), every(60, 0)), Some(Reason::OtherWindow));
    let offset = Aggregation { window: Window::trailing(secs(60), secs(7)), ..sum_over(60) };
    assert_eq!(refusal(&steps(60, 60), &offset, every(120, 7)), None);
}

#[test]
fn filters_are_applied_to_keys_or_not_at_all() {
    let filtered = |key| Aggregation { filter: equals(key, "x"), ..sum_over(60) };
    assert_eq!(refusal(&panes(60), &filtered("c"), every(60, 0)), Some(Reason::FilterOffKeys));
    let read = serves(&panes(60), &filtered("b"), every(60, 0), Edges::Refused).unwrap();
    assert_eq!(read.residual, equals("b", "x"));
    let narrow = View { filter: equals("c", "x"), ..panes(60) };
    assert_eq!(refusal(&narrow, &filtered("c"), every(60, 0)), None);
    assert_eq!(refusal(&narrow, &sum_over(60), every(60, 0)), Some(Reason::FilterTooNarrow));
    let wider = Aggregation { keys: Keys::without(["a"]), ..sum_over(60) };
    assert_eq!(refusal(&panes(60), &wider, every(60, 0)), Some(Reason::KeysTooCoarse));
}

#[test]
fn a_finished_quantile_is_never_rolled_up() {
    let view = View { states: vec![StateKind::Quantile(0.5.into()).into()], ..steps(60, 60) };
    let median =
        Aggregation { measures: vec![Statistic::Quantile(0.5.into()).into()], ..sum_over(60) };
    assert_eq!(refusal(&view, &median, every(60, 0)), Some(Reason::StateDoesNotMerge));
    let pinned = Aggregation { filter: equals("b", "x"), ..median };
    assert_eq!(refusal(&view, &pinned, every(60, 0)), None);
}

#[test]
fn counters_never_merge_across_series() {
    let rate = Aggregation { per_series: Some(SeriesFunction::Rate), ..sum_over(60) };
    let grouped = View { states: vec![StateKind::Counter.into()], ..panes(60) };
    assert_eq!(refusal(&grouped, &rate, every(60, 0)), Some(Reason::NotKeyedBySeries));
    assert_eq!(refusal(&View { keys: Keys::Series, ..grouped }, &rate, every(60, 0)), None);
}

#[test]
fn buckets_of_rows_must_be_whole_panes() {
    let view =
        View { layout: Layout::Panes { width: secs(3600), closed: Closed::Start }, ..panes(1) };
    let daily = |zone| Aggregation {
        window: Window::UNBOUNDED,
        bucket: Some(Bucket::Calendar { unit: CalendarUnit::Day, zone, offset: Duration::ZERO }),
        ..sum_over(60)
    };
    assert_eq!(refusal(&view, &daily(chrono_tz::UTC), every(7, 3)), None);
    assert_eq!(
        refusal(&view, &daily(chrono_tz::Asia::Kolkata), every(7, 3)),
        Some(Reason::PanesOffBucket)
    );
}
