//! Whether a request would get the same answer as the one that filled the views.

use axum::http::{HeaderMap, HeaderName};

/// They say how to carry a request, or where it comes from, but not who asks or for what.
const HARMLESS_HEADERS: [&str; 40] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "baggage",
    "cache-control",
    "connection",
    "content-length",
    "content-type",
    "fromalert",
    "host",
    "idempotency-key",
    "origin",
    "pragma",
    "priority",
    "referer",
    "sec-fetch-dest",
    "sec-fetch-mode",
    "sec-fetch-site",
    "traceparent",
    "tracestate",
    "transfer-encoding",
    "uber-trace-id",
    "user-agent",
    "x-cache-skip",
    "x-dashboard-title",
    "x-dashboard-uid",
    "x-datasource-uid",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-grafana-from-expr",
    "x-grafana-referer",
    "x-panel-id",
    "x-panel-plugin-id",
    "x-panel-title",
    "x-plugin-id",
    "x-query-group-id",
    "x-real-ip",
    "x-request-id",
];
/// Grafana adds these unasked. Where anyone may read the data, they unlock nothing more.
const HARMLESS_IF_ANONYMOUS: [&str; 2] = ["x-grafana-id", "x-grafana-org-id"];
const HARMLESS_PARAMS: [&str; 5] = ["query", "start", "end", "step", "timeout"];

/// Who Panewise is to the origin when it fills views.
#[derive(Clone, Default)]
pub struct Identity {
    pub headers: HeaderMap,
    pub params: Vec<(String, String)>,
    /// Headers that the operator knows to be harmless.
    pub harmless: Vec<HeaderName>,
}

impl Identity {
    pub fn is_harmless(&self, name: &HeaderName) -> bool {
        HARMLESS_HEADERS.contains(&name.as_str())
            || self.harmless.contains(name)
            || (self.headers.is_empty() && HARMLESS_IF_ANONYMOUS.contains(&name.as_str()))
    }

    /// A header or parameter in which the request differs, by having it or by lacking it.
    pub fn difference<'a>(
        &'a self,
        headers: &'a HeaderMap,
        params: &'a [(String, String)],
    ) -> Option<&'a str> {
        let ours = self.headers.keys();
        let mut names = ours.chain(headers.keys().filter(|name| !self.is_harmless(name)));
        let header = names.find(|name| headers.get_all(*name) != self.headers.get_all(*name));
        let is_extra = |pair: &&(String, String)| {
            let is_repeated = params.iter().filter(|(name, _)| *name == pair.0).count() > 1;
            !self.params.contains(pair)
                && (is_repeated || !HARMLESS_PARAMS.contains(&pair.0.as_str()))
        };
        let lacking = self.params.iter().find(|pair| !params.contains(pair));
        let param = params.iter().find(is_extra).or(lacking);
        header.map(HeaderName::as_str).or(param.map(|(name, _)| name.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_request_must_be_the_fill_in_all_that_may_matter() {
        let ours = [("authorization", "Bearer a"), ("x-scope-orgid", "one")];
        let identity = Identity { headers: headers(&ours), ..Identity::default() };
        let differs = |pairs: &[_]| identity.difference(&headers(pairs), &[]).map(str::to_owned);
        assert_eq!(differs(&[ours[0], ours[1], ("user-agent", "Grafana")]), None);
        assert_eq!(differs(&[ours[1]]).unwrap(), "authorization");
        assert_eq!(differs(&[ours[0], ("x-scope-orgid", "two")]).unwrap(), "x-scope-orgid");
        for extra in ["cookie", "x-grafana-id", "x-scope-orgid"] {
            assert_eq!(differs(&[ours[0], ours[1], (extra, "one")]).unwrap(), extra);
        }
    }

    #[test]
    fn unknown_and_repeated_parameters_matter() {
        let (identity, none) = (Identity::default(), HeaderMap::new());
        let params = |names: [&str; 2]| names.map(|name| (name.to_owned(), String::new()));
        assert_eq!(identity.difference(&none, &params(["query", "timeout"])), None);
        assert_eq!(identity.difference(&none, &params(["query", "limit"])), Some("limit"));
        assert_eq!(identity.difference(&none, &params(["query", "query"])), Some("query"));
    }
}
