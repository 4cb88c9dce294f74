//! Without raw data, an answer is exact or refused.

use panewise_engine::*;

use crate::rig::*;

#[test]
fn what_no_view_holds_is_refused_with_the_nearest_times() {
    let rig = Rig::new(summaries_only(), &[sum_panes(60)]);
    rig.put_ones("a", 0, 3_000);
    assert_eq!(rig.sum(120, 600).unwrap(), (Some(12.0), Route::Summary));
    assert_eq!(rig.sum(120, 2_987).unwrap(), (Some(12.0), Route::Summary));
    let Err(ReadError::Unanswerable { nearest, .. }) = rig.sum(120, 607) else { panic!() };
    assert_eq!(nearest, [at(600), at(660)]);
}

#[test]
fn a_sample_that_is_too_late_makes_its_range_incomplete() {
    let mut rig = Rig::new(summaries_only(), &[sum_panes(60)]);
    rig.put_ones("a", 0, 3_000);
    assert_eq!(cause(rig.put("a", 2_900, 1.0)), None, "a repeat that the head can confirm");
    assert_eq!(cause(rig.put("b", 600, 1.0)), Some(Cause::TooLate));
    rig.restart().unwrap();
    let Err(ReadError::Incomplete { nearest, .. }) = rig.sum(60, 600) else { panic!() };
    assert_eq!(nearest, [at(540), at(660)]);
    assert_eq!(rig.sum(60, 660).unwrap().0, Some(6.0));
}

#[test]
fn a_view_that_is_the_only_copy_outlives_its_plan() {
    let mut rig = Rig::new(summaries_only(), &[sum_panes(60)]);
    rig.put_ones("a", 0, 3_000);
    rig.set_views(&[sum_panes(10)]).unwrap();
    rig.put_ones("a", 3_000, 6_000);
    rig.settings = Settings::default();
    rig.restart().unwrap();
    rig.set_views(&[]).unwrap();
    assert_eq!(rig.sum(6_000, 6_000).unwrap().0, Some(600.0));
    assert_eq!(rig.sum(10, 4_010).unwrap().0, Some(1.0));
    assert!(rig.sum(10, 1_010).is_err());
}

#[test]
fn raw_data_is_dropped_only_after_new_views_have_consumed_it() {
    let mut rig = Rig::new(Settings::default(), &[]);
    rig.put_ones("a", 0, 6_000);
    rig.settings = summaries_only();
    rig.restart().unwrap();
    rig.set_views(&[sum_panes(60)]).unwrap();
    rig.put("a", 6_010, 1.0).unwrap();
    rig.checkpoint().unwrap();
    assert_eq!(rig.sum(6_000, 6_000).unwrap().0, Some(600.0));
}
