//! ClickHouse's HTTP interface, apart from any server.

mod compression;
mod failure;

use bytes::Bytes;
use chrono_tz::Tz;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use panewise_model::Timestamp;
use panewise_model::header::{ERROR, ROUTE};

pub use self::failure::Exception;
use super::format::Format;
use super::settings::Settings;
use super::syntax::{Command, Insert, InsertSource, Parameters, Statement};
use super::{Context, DATABASE, data_after, output};
use crate::{Database, Error, Outcome};

/// What the URL and the headers ask for.
struct Asked {
    query: String,
    default_format: Option<String>,
    query_id: Option<String>,
    revision: u64,
    parameters: Parameters,
    settings: Settings,
}

/// Answers a request that has been let in. `now` is the value of `now()`.
pub async fn handle(
    database: &Database,
    request: Request<Bytes>,
    now: Timestamp,
) -> Response<Vec<u8>> {
    answer(database, request, now).await.unwrap_or_else(Exception::into_response)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

async fn answer(
    database: &Database,
    request: Request<Bytes>,
    now: Timestamp,
) -> Result<Response<Vec<u8>>, Exception> {
    let (request, body) = request.into_parts();
    let headers = &request.headers;
    let mut asked = Asked::read(request.uri.query().unwrap_or_default(), headers)?;
    if header(headers, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("multipart/")) {
        return Err(Error::unsupported("a multipart body, as for external tables,").into());
    }
    let body =
        compression::decompress(body, header(headers, CONTENT_ENCODING.as_str()).unwrap_or(""))?;
    if asked.query.is_empty() && body.is_empty() && request.method != Method::POST {
        return Ok(Response::new(b"Ok.\n".into()));
    }
    let (statement, data) = asked.statement(body.clone())?;
    let text = matches!(statement.command, Command::Query(_))
        .then(|| format!("{}\n{}", asked.query, String::from_utf8_lossy(&body)));
    asked.settings.set_all(&statement.settings)?;
    if statement.command.writes() && (asked.settings.read_only || request.method != Method::POST) {
        let cause =
            "cannot write in readonly mode, which a read-only token or any method but POST implies";
        return Err(Exception::new(StatusCode::FORBIDDEN, cause).coded(164, "READONLY"));
    }
    let format_name = header(headers, "x-clickhouse-format").or(asked.default_format.as_deref());
    let format_name = statement.format.as_deref().or(format_name).unwrap_or("TabSeparated");
    let format = Format::named(format_name)?;
    let settings = &asked.settings;
    let context = Context {
        database,
        settings,
        parameters: Some(&asked.parameters),
        now,
        asked: crate::database::Asked::written_as(text.as_deref()),
    };

    let mut response = Response::new(Vec::new());
    let mut replies = vec![
        ("x-clickhouse-timezone", settings.zone.name().to_owned()),
        ("x-clickhouse-server-display-name", "Panewise".to_owned()),
        (X_CONTENT_TYPE_OPTIONS.as_str(), "nosniff".to_owned()),
    ];
    replies.extend(asked.query_id.clone().map(|id| ("x-clickhouse-query-id", id)));
    let (written, returned) = match context.run(&statement.command, data).await? {
        Outcome::Done { rows, tag: _ } => (rows, 0),
        Outcome::Rows(rows) => {
            let options = output::Options {
                zone: settings.zone,
                quote_64_bit_integers: settings.quotes_64_bit_integers,
                revision: asked.revision,
            };
            *response.body_mut() = output::write(&rows, format, options)?;
            replies.push((CONTENT_TYPE.as_str(), format.content_type().to_owned()));
            replies.push(("x-clickhouse-format", format_name.to_owned()));
            replies.push((ROUTE, rows.route.as_str().to_owned()));
            replies.extend(rows.error_bound.map(|bound| (ERROR, bound.to_string())));
            (0, rows.batches.iter().map(|batch| batch.num_rows()).sum())
        }
    };
    let summary = format!(r#"{{"written_rows":"{written}","result_rows":"{returned}"}}"#);
    replies.push(("x-clickhouse-summary", summary));
    if let (true, Some(accepted)) = (settings.compresses, header(headers, ACCEPT_ENCODING.as_str()))
    {
        let compressed = compression::compress(response.body(), accepted);
        let failed = |cause| Exception::new(StatusCode::INTERNAL_SERVER_ERROR, cause);
        if let Some((encoding, body)) = compressed.map_err(failed)? {
            *response.body_mut() = body;
            replies.push((CONTENT_ENCODING.as_str(), encoding.to_owned()));
        }
    }
    for (name, value) in replies {
        let invalid = |_| Error::Invalid(format!("the value of {name} has control characters"));
        response.headers_mut().insert(name, HeaderValue::try_from(value).map_err(invalid)?);
    }
    Ok(response)
}

impl Asked {
    fn read(url_query: &str, headers: &HeaderMap) -> Result<Self, Exception> {
        let mut asked = Self {
            query: String::new(),
            default_format: None,
            query_id: None,
            revision: 0,
            parameters: Parameters::new(),
            settings: Settings::new(Tz::UTC),
        };
        let mut database = header(headers, "x-clickhouse-database").unwrap_or("").to_owned();
        for (name, value) in form_urlencoded::parse(url_query.as_bytes()) {
            let invalid = || Error::Invalid(format!("{value:?} is not a value of {name}"));
            match &*name {
                "query" => asked.query = value.into(),
                "database" => database = value.into(),
                "default_format" => asked.default_format = Some(value.into()),
                "query_id" if value.contains(char::is_control) => return Err(invalid().into()),
                "query_id" => asked.query_id = Some(value.into()),
                "client_protocol_version" => {
                    asked.revision = value.parse().map_err(|_| invalid())?
                }
                // There are no users or sessions, and a reply is always whole before it is sent.
                "user" | "password" | "quota_key" | "session_id" | "session_timeout"
                | "wait_end_of_query" | "buffer_size" | "stacktrace" => {}
                "compress" | "decompress" if value == "0" => {}
                "compress" | "decompress" => {
                    let advice = "ClickHouse's block compression is not supported; use gzip";
                    return Err(Error::Unsupported(advice.into()).into());
                }
                _ => match name.strip_prefix("param_") {
                    Some(name) => drop(asked.parameters.insert(name.to_owned(), value.into())),
                    None => asked.settings.set(&name, &value)?,
                },
            }
        }
        if !database.is_empty() && database != DATABASE {
            let cause = format!("the database {database} does not exist; use {DATABASE}");
            return Err(Exception::new(StatusCode::NOT_FOUND, cause).coded(81, "UNKNOWN_DATABASE"));
        }
        Ok(asked)
    }

    /// The statement is the URL's query, a line feed and the body; an insert's data follows it.
    fn statement(&self, body: Bytes) -> Result<(Statement, Bytes), Error> {
        let parse = |text: &[u8]| Statement::parse(text, Some(&self.parameters));
        let text = if self.query.is_empty() {
            body
        } else if body.is_empty() {
            self.query.clone().into()
        } else {
            // The usual case of a large insert, whose body must not be copied.
            if let Ok(statement) = parse(self.query.as_bytes())
                && let Command::Insert(Insert { source: InsertSource::Data { start, .. }, .. }) =
                    statement.command
                && self.query.as_bytes()[start..].trim_ascii().is_empty()
            {
                return Ok((statement, body));
            }
            [self.query.as_bytes(), b"\n", &body].concat().into()
        };
        let statement = parse(&text)?;
        let data = data_after(&statement.command, &text);
        Ok((statement, data))
    }
}
