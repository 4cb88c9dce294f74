//! The front ends over tables, set up to tell the learner and the console what they answer.

use std::sync::Arc;

use panewise_elastic::{Elastic, Observation};
use panewise_engine::{Engine, views_are_bypassed};
use panewise_model::Steps;

use crate::activity::{Activity, Answered, Language, Reads};
use crate::learn::{Asked, Learner, Sighting};

/// A request that passes the views by says nothing about which are needed.
pub fn teach(learner: Option<&Learner>, sighting: Sighting<'_>) {
    if let Some(learner) = learner.filter(|_| !views_are_bypassed()) {
        learner.observe(sighting);
    }
}

#[cfg(feature = "sql")]
pub fn database(
    engine: &Arc<Engine>,
    learner: Option<Arc<Learner>>,
    activity: Arc<Activity>,
) -> miette::Result<panewise_sql::Database> {
    use miette::IntoDiagnostic;
    let database =
        panewise_sql::Database::new(Arc::clone(engine), Default::default()).into_diagnostic()?;
    Ok(database.observed_by(move |seen| {
        let panewise_sql::Observation { sql, written, leaves, now, took, route, error_bound } =
            seen;
        let (query, steps) = (Asked::OverTables { text: sql, leaves }, Steps::at(now));
        teach(
            learner.as_deref().filter(|_| !leaves.is_empty()),
            Sighting { query, steps, took, route },
        );
        let (language, text) =
            written.map_or((Language::Sql, sql), |it| (Language::ClickHouse, it));
        let (reads, via) = (Reads::Leaves(leaves.into()), route.into());
        activity.note(&Answered {
            language,
            text,
            reads,
            steps,
            via,
            took,
            error_bound,
            obstacle: None,
        });
    }))
}

pub fn elastic(
    engine: &Arc<Engine>,
    learner: Option<Arc<Learner>>,
    activity: Arc<Activity>,
) -> Elastic {
    Elastic::new(Arc::clone(engine)).observed_by(move |seen| {
        let Observation { search: text, leaves, now, took, route, reply } = seen;
        let (query, steps) = (Asked::OverTables { text, leaves }, Steps::at(now));
        teach(learner.as_deref(), Sighting { query, steps, took, route });
        let Some((route, error_bound)) = reply else { return };
        let (language, reads, via) =
            (Language::Elastic, Reads::Leaves(leaves.into()), route.into());
        activity.note(&Answered {
            language,
            text,
            reads,
            steps,
            via,
            took,
            error_bound,
            obstacle: None,
        });
    })
}
