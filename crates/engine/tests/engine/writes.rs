//! What is stored, counted once, or refused.

use panewise_engine::*;
use panewise_model::*;

use crate::rig::*;

#[test]
fn late_samples_repair_what_was_already_answered() {
    let rig = Rig::new(Settings::default(), &[sum_panes(60)]);
    for (time, value) in [(10, 1.0), (20, 2.0), (5_000, 0.0)] {
        rig.put("a", time, value).unwrap();
    }
    assert_eq!(rig.sum(60, 60).unwrap(), (Some(3.0), Route::Summary));
    assert_eq!(rig.sum(60, 120).unwrap(), (None, Route::Summary));
    rig.put("a", 15, 4.0).unwrap();
    rig.put("b", 100, 4.0).unwrap();
    assert_eq!(rig.sum(60, 60).unwrap(), (Some(7.0), Route::Summary));
    assert_eq!(rig.sum(60, 120).unwrap(), (Some(4.0), Route::Summary));
    assert_eq!(rig.sum(3_600, 3_600).unwrap(), (Some(11.0), Route::Summary));
}

#[test]
fn a_repeat_counts_once_and_another_value_is_refused_wherever_the_first_lies() {
    let mut rig = Rig::new(Settings::default(), &[sum_panes(60)]);
    rig.put_ones("a", 0, 6_000);
    for stage in 0..3 {
        for time in [10, 6_000] {
            assert_eq!(cause(rig.put("a", time, 1.0)), None);
            assert_eq!(cause(rig.put("a", time, 2.0)), Some(Cause::Conflict));
        }
        assert_eq!(rig.sum(6_000, 6_000).unwrap().0, Some(600.0));
        if stage == 1 {
            rig.checkpoint().unwrap();
        }
        rig.restart().unwrap();
    }
}

#[test]
fn the_rest_of_a_batch_is_stored_when_some_samples_are_refused() {
    let rig = Rig::new(Settings { retention: secs(1_000), ..Settings::default() }, &[]);
    rig.clock.set(at(5_000));
    rig.put("a", 5_000, 1.0).unwrap();
    let unnamed = Labels::from_pairs([("name", "a")]);
    for (labels, time, expected) in [
        (series("a"), 3_999, Cause::Expired),
        (series("a"), 5_601, Cause::Ahead),
        (unnamed, 5_000, Cause::Unnamed),
    ] {
        let good = (series(&time.to_string()), at(5_000), 1.0);
        assert_eq!(cause(rig.write(batch(&[(labels, at(time), 100.0), good]))), Some(expected));
    }
    assert_eq!(rig.sum(9_000, 9_000).unwrap().0, Some(4.0));
}

#[test]
fn a_sample_from_the_future_does_not_move_the_clock_past_the_wall() {
    let rig = Rig::new(summaries_only(), &[sum_panes(60)]);
    rig.clock.set(at(100));
    rig.put("fast", 690, 1.0).unwrap();
    rig.put("a", 90, 2.0).unwrap();
    assert_eq!(rig.sum(720, 720).unwrap().0, Some(3.0));
}

#[test]
fn bodies_that_are_not_remote_write_are_refused() {
    let decode = |plain: &[u8]| {
        Batch::from_remote_write(snap::raw::Encoder::new().compress_vec(plain).unwrap().into())
    };
    assert!(matches!(Batch::from_remote_write("up 1".into()), Err(BatchError::Malformed(_))));
    assert!(matches!(
        Batch::from_remote_write(vec![0xff, 0xff, 0xff, 0x7f].into()),
        Err(BatchError::TooLarge { .. })
    ));
    assert!(decode(b"\x22\x00\x22\x01a").is_err_and(|error| error.to_string().contains("2.0")));

    let mut request = WriteRequest::default();
    request.push(&series("a"), &[(at(0), 1.0)]);
    let whole = snap::raw::Decoder::new().decompress_vec(&request.finish()).unwrap();
    assert!((1..whole.len()).all(|length| decode(&whole[..length]).is_err()));
}

#[test]
fn labels_in_any_order_name_the_same_series() {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let write = |rig: &Rig, pairs: &[(&str, &[u8])]| {
        let labels = pairs.iter().flat_map(|(name, value)| {
            field(1, &[field(1, name.as_bytes()), field(2, value)].concat())
        });
        let plain = field(1, &labels.chain(field(2, &[])).collect::<Vec<_>>());
        let body = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        cause(rig.write(Batch::from_remote_write(body.into()).unwrap()))
    };
    let rig = Rig::new(Settings::default(), &[]);
    assert_eq!(write(&rig, &[("__name__", b"m"), ("name", b"a")]), None);
    assert_eq!(write(&rig, &[("name", b"a"), ("empty", b""), ("__name__", b"m")]), None);
    assert_eq!(
        write(&rig, &[("__name__", b"m"), ("name", b"a"), ("name", b"b")]),
        Some(Cause::BadLabelName)
    );
    assert_eq!(write(&rig, &[("__name__", b"m"), ("name", b"\xc3")]), Some(Cause::NotUtf8));
    assert_eq!(rig.usage().series, 1);
}
