//! Edits of the workload file.

use panewise::reload::Watch;
use panewise::service::WorkloadText;

use crate::rig::{PANEL, Rig};

const QUERY: &str = "max by (code) (requests)";

fn declaring(promql: &str) -> String {
    format!("queries: [{{name: a, promql: '{promql}', every: 1s, range: 1h, step: 15s}}]\n")
}

#[test]
fn an_edit_is_planned_with_what_was_learned_and_a_broken_one_changes_nothing() {
    let rig = Rig::new("");
    let reload = |text| rig.service.reload(WorkloadText { file_name: "edited".into(), text });
    rig.view(&[PANEL], 3);
    reload(declaring(QUERY)).unwrap();
    rig.wait("1s");
    let views = rig.views();
    assert!(views.len() == 2 && rig.is_served(QUERY, rig.last("1h", "15s")));
    assert!(rig.service.replanner.declared().query("a").is_some());

    for (broken, cause) in [
        (declaring("max("), "query `a`"),
        ("querys: []".to_owned(), "querys"),
        ("deployment: {retention: 1h}".to_owned(), "restart"),
    ] {
        let error = reload(broken).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(rig.views(), views);
    assert_eq!(rig.restart(|options| options).views(), views);
}

#[test]
fn a_file_that_is_being_saved_is_not_an_edit() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("workload.yaml");
    std::fs::write(&path, "# First.").unwrap();
    let mut watch = Watch::new(&path, &WorkloadText::read(&path).unwrap()).unwrap();
    let mut after = |text: Option<&str>| {
        match text {
            Some(text) => std::fs::write(&path, text).unwrap(),
            None => drop(std::fs::remove_file(&path)),
        }
        watch.edit().map(|edit| edit.map(|workload| workload.text).ok())
    };
    let (first, second) = (Some("# First."), Some("# Second."));
    let edits = [first, Some(""), second, second, second, None, None, None].map(&mut after);
    let reported = Some(Some("# Second.".to_owned()));
    assert_eq!(edits, [None, None, None, reported, None, None, Some(None), None]);
}
