//! What a Prometheus says of its own configuration, as far as that decides what it sends.

use std::collections::BTreeMap;

use panewise_model::Labels;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::{Dialect, Envelope};
use crate::upstream::Term;
use crate::{OriginError, Upstream};

/// These only choose among series.
const FILTERS: [&str; 4] = ["keep", "drop", "keepequal", "dropequal"];
/// With these, the same samples give other answers than Panewise computes.
const OTHER_SEMANTICS: [&str; 3] =
    ["promql-delayed-name-removal", "type-and-unit-labels", "use-start-timestamps"];

#[derive(Deserialize)]
struct ConfigText {
    yaml: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    global: Global,
    remote_write: Vec<RemoteWrite>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Global {
    external_labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RemoteWrite {
    write_relabel_configs: Vec<Relabel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Relabel {
    action: String,
}

impl Upstream {
    /// Fails unless the origin's queries can be answered from what it sends, less these labels.
    pub(super) async fn external_labels(&self, term: Term) -> Result<Labels, OriginError> {
        let unusable = |cause: &str| Err(OriginError::Unusable(cause.to_owned()));
        if self.dialect(term).await? != Dialect::Prometheus3 {
            return unusable("it is not Prometheus 3");
        }
        let flags: BTreeMap<String, String> = self.status(term, "flags").await?;
        if flags.get("query.lookback-delta").is_none_or(|lookback| lookback != "5m") {
            return unusable("its lookback is not five minutes");
        }
        let mut features = flags.get("enable-feature").map_or("", String::as_str).split(',');
        if let Some(feature) = features.find(|feature| OTHER_SEMANTICS.contains(feature)) {
            return unusable(&format!("it has the feature {feature}"));
        }
        let ConfigText { yaml } = self.status(term, "config").await?;
        // The parser's message would quote the configuration.
        let Ok(config) = serde_saphyr::from_str::<Config>(&yaml) else {
            return unusable("its configuration cannot be read");
        };
        let mut rules = config.remote_write.iter().flat_map(|it| &it.write_relabel_configs);
        if !rules.all(|rule| FILTERS.contains(&rule.action.as_str())) {
            return unusable("its `write_relabel_configs` change labels");
        }
        Ok(Labels::from_pairs(
            config.global.external_labels.iter().map(|(name, value)| (&**name, &**value)),
        ))
    }

    async fn status<T: DeserializeOwned>(&self, term: Term, page: &str) -> Result<T, OriginError> {
        let body = self.ask(term, &format!("/api/v1/status/{page}"), None).await?;
        let reply = serde_json::from_slice::<Envelope<T>>(&body);
        reply.map(|it| it.data).map_err(|error| OriginError::Unusable(error.to_string()))
    }
}
