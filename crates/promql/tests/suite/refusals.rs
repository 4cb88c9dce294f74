//! Bad and oversized queries get their cause, never a panic.

use panewise_model::{Duration, Steps, Timestamp};
use panewise_promql::{Error, Failure, Invalid};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::database::{Database, When};

fn three_steps() -> When {
    When::Range(Steps { first: Timestamp::EPOCH, step: Duration::from_secs(10), count: 3 })
}

#[test]
fn an_invalid_query_is_told_its_cause() {
    let database = Database::new();
    for (query, cause) in [
        ("", "no expression"),
        ("m{a='x' or b='y'}", "unexpected \"or\""),
        ("m{a=~'('}", "invalid regular expression"),
        ("m{a='x}", "unterminated"),
        ("{a=~'.*'}", "non-empty matcher"),
        ("m{'__name__'='n'}", "set twice"),
        ("rate(m[1e30])", "out of range"),
        ("rate(m[300y])", "out of range"),
        ("rate(m[0s])", "greater than 0"),
        ("rate(m[1m:0s])", "greater than 0"),
        ("rate(m[1s1m])", "bad number or duration"),
        ("m offset 1x", "bad number or duration"),
        ("rate(m[$interval])", "expected a duration"),
        ("m offset -Inf", "out of range"),
        ("m offset 1e30", "out of range"),
        ("m > bool or offset 1e30", "out of range"),
        ("m + on(a) or offset 1e30", "out of range"),
        ("m + on(a) group_left or offset 1e30", "out of range"),
        ("m + fill(0) or offset 1e30", "out of range"),
        ("m @ 1e30", "out of bounds"),
        ("exp(NaN)", "expected type instant vector"),
        ("a * on ('x') group_left ('x') b", "ON and GROUP"),
        ("m[1m]", "for range query"),
        ("m </ bool 1", "bool modifier"),
        ("mad_over_time(m[1m])", "experimental"),
        ("limitk(1, m)", "experimental"),
        ("a + fill(0) b", "experimental"),
        ("rate(m[1m / (1 - 1)])", "division by zero"),
        ("rate(m[1m - 2m])", "greater than 0"),
        ("rate(m[step() - 10s])", "greater than 0"),
        ("m offset (1m", "expected \")\""),
        (&format!("m[{}1m]", "(".repeat(1000)), "nests"),
        ("rate(m[1m] anchored)", "experimental"),
        (&" ".repeat(300_000), "longer than"),
    ] {
        let error = database.ask(query, three_steps()).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)), "{query}: {error}");
        assert!(error.to_string().contains(cause), "{query}: {error}");
    }
}

#[test]
fn nesting_is_answered_up_to_the_limit_and_refused_past_it() {
    let database = Database::new();
    database.load(10, &["m 1 1 1"]);
    for (before, after, deepest) in [
        ("(", ")", 256),
        ("-", "", 256),
        ("abs(", ")", 256),
        ("sum(", ")", 256),
        ("topk(1, ", ")", 256),
        ("label_join(", ", 'a', '', 'b')", 256),
        ("vector(scalar(", "))", 128),
        ("max_over_time(", "[10s:10s])", 128),
        ("", " or m", 256),
        ("m ^ ", "", 256),
        ("(", " * 1)", 128),
    ] {
        let ask = |depth| {
            database
                .ask(&format!("{}m{}", before.repeat(depth), after.repeat(depth)), three_steps())
        };
        assert_eq!(ask(deepest).unwrap().series[0].1[2].1.float(), 1.0, "{before}m{after}");
        for depth in [deepest + 1, 5_000] {
            let refused = matches!(ask(depth), Err(Error::Invalid(Invalid::TooDeep { .. })));
            assert!(refused, "{before}m{after}");
        }
    }
}

#[test]
fn results_past_the_limits_are_refused() {
    let database = Database::new();
    let lines: Vec<_> = (0..60).map(|series| format!("m{{s=\"{series}\"}} 1")).collect();
    database.load(10, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    let failure = |query: &str| match database.ask(query, When::at(0)) {
        Err(Error::Execution(failure)) => failure,
        other => panic!("{query}: {other:?}"),
    };
    assert!(matches!(failure("max_over_time(m[1y:1ms])"), Failure::TooManySteps { .. }));
    assert!(matches!(failure("vector(1)[1y:1ms]"), Failure::TooManySteps { .. }));
    assert!(matches!(failure("(m @ 0)[1000s:1ms]"), Failure::TooManyPoints { .. }));
    let grow = format!(", 's', '{}', 's', '(.*)')", "$1".repeat(3000));
    let growing = format!("label_replace(label_replace(m{grow}{grow}");
    assert!(matches!(failure(&growing), Failure::LabelsTooLarge { .. }));
}

#[test]
fn regular_expressions_have_a_limit_that_a_variable_of_thousands_of_pods_stays_within() {
    let database = Database::new();
    database
        .load(10, &[r#"m{pod="web.eu-7d9f8b6c5-1234"} 1"#, r#"m{pod="web-eu-7d9f8b6c5-1234"} 1"#]);
    let pods = |count: usize| {
        Vec::from_iter((0..count).map(|pod| format!(r"web\.eu-7d9f8b6c5-{pod}"))).join("|")
    };
    for pattern in [format!("({})", pods(10_000)), format!("({}).*", pods(2_000))] {
        let outcome = database.ask(&format!("m{{pod=~`{pattern}`}}"), When::at(0));
        assert_eq!(outcome.unwrap().series.len(), 1);
    }
    let excluding = |count: usize| {
        let matchers = String::from_iter((0..count).map(|number| format!("pod!~'{number}.*',")));
        database.ask(&format!("m{{{matchers}}}"), When::at(0))
    };
    assert_eq!(excluding(100).unwrap().series.len(), 2);
    assert!(excluding(500).unwrap_err().to_string().contains("may compile to 128 MiB"));
}

#[test]
fn scrambled_queries_are_answered_or_refused() {
    let words: Vec<_> = "m m m offset offset - + ( ) [ ] [1m] [1m:] : @ 0 1m 1e30 inf nan 0x 1_ \
        end() and or by bool on() group_left sum rate( abs( topk(1, , {a=~'.'} { } é \" # == ^"
        .split(' ')
        .collect();
    let (database, mut random) = (Database::new(), StdRng::seed_from_u64(7));
    database.load(10, &["m 1 2 3"]);
    let mut answered = 0;
    for _ in 0..5_000 {
        let length = random.random_range(1..6);
        let tail: Vec<_> = (0..length).map(|_| *words.choose(&mut random).unwrap()).collect();
        answered +=
            usize::from(database.ask(&format!("m {}", tail.join(" ")), When::at(20)).is_ok());
    }
    assert!((100..4_000).contains(&answered), "{answered}");
}
