//! A server on loopback, and just enough of a client to read its replies as a line of text.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use panewise_engine::{Engine, Settings, SystemClock};
use panewise_model::Right;
use panewise_sql::{Database, Limits, expressions, postgres};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

pub struct Server {
    address: SocketAddr,
    pub stop: Option<oneshot::Sender<()>>,
    _runtime: Runtime,
    _dir: TempDir,
}

impl Server {
    pub fn start(token: Option<&str>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let engine = Engine::open_with(
            dir.path(),
            Settings::default(),
            Arc::new(SystemClock),
            expressions(),
        );
        let database =
            Arc::new(Database::new(Arc::new(engine.unwrap()), Limits::default()).unwrap());
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.enable_all().thread_stack_size(16 << 20).build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let shutdown = async { stopped.await.unwrap_or_default() };
        let passwords = token.map(str::to_owned).map(|token| -> postgres::Passwords {
            Box::new(move |password| (password == token.as_bytes()).then_some(Right::Write))
        });
        let rules = postgres::Rules { passwords, ..Default::default() };
        runtime.spawn(postgres::serve(listener, database, rules, shutdown));
        Self { address, stop: Some(stop), _runtime: runtime, _dir: dir }
    }

    /// Has sent its startup packet, and read nothing.
    pub fn dial(&self) -> Client {
        let mut client = Client(TcpStream::connect(self.address).unwrap());
        client.send("", b"\0\x03\0\0user\0ann\0\0");
        client
    }

    pub fn connect(&self) -> Client {
        let mut client = self.dial();
        assert!(client.replies().ends_with("ready I"));
        client
    }
}

pub struct Client(TcpStream);

impl Client {
    pub fn send(&mut self, kind: &str, body: &[u8]) {
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.0.write_all(&[kind.as_bytes(), &length, body].concat()).unwrap();
    }

    pub fn query(&mut self, sql: &str) -> String {
        self.send("Q", format!("{sql}\0").as_bytes());
        self.replies()
    }

    pub fn parse(&mut self, sql: &str, types: &[u32]) {
        let mut body = format!("\0{sql}\0").into_bytes();
        body.extend((types.len() as u16).to_be_bytes());
        body.extend(types.iter().flat_map(|oid| oid.to_be_bytes()));
        self.send("P", &body);
    }

    /// `format` holds for the parameters and the results.
    pub fn bind(&mut self, format: u8, values: &[&[u8]]) {
        let mut body = vec![0, 0, 0, 1, 0, format, 0, values.len() as u8];
        for value in values {
            body.extend([&(value.len() as u32).to_be_bytes(), *value].concat());
        }
        body.extend([0, 1, 0, format]);
        self.send("B", &body);
    }

    pub fn execute(&mut self, rows: u8) {
        self.send("E", &[0, 0, 0, 0, rows]);
    }

    pub fn sync(&mut self) -> String {
        self.send("S", &[]);
        self.replies()
    }

    /// Up to where the server waits for the client, or hangs up.
    pub fn replies(&mut self) -> String {
        let mut replies = Vec::new();
        let mut head = [0; 5];
        while self.0.read_exact(&mut head).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            let text = String::from_utf8_lossy(&body);
            let field = |kind| text.split('\0').find_map(|field| field.strip_prefix(kind));
            let reply = match head[0] {
                b'C' => text.trim_end_matches('\0').to_owned(),
                b'D' => row(&body[2..]),
                b'E' => format!(
                    "error {}{}",
                    field('C').unwrap(),
                    field('D').map_or("", |_| " with detail")
                ),
                b'N' => format!("warning {}", field('C').unwrap()),
                b'S' if text.starts_with("TimeZone") => {
                    text.trim_end_matches('\0').replace('\0', "=")
                }
                b'R' if body[3] == 3 => return "password?".into(),
                b't' => format!(
                    "takes {:?}",
                    body[2..]
                        .chunks(4)
                        .map(|oid| u32::from_be_bytes(oid.try_into().unwrap()))
                        .collect::<Vec<_>>()
                ),
                b's' => "suspended".into(),
                b'I' => "empty".into(),
                b'Z' => format!("ready {text}"),
                _ => continue,
            };
            replies.push(reply);
            if head[0] == b'Z' {
                break;
            }
        }
        replies.join(", ")
    }
}

fn row(mut body: &[u8]) -> String {
    let mut cells = Vec::new();
    while let Some((length, rest)) = body.split_first_chunk() {
        let length = usize::try_from(i32::from_be_bytes(*length)).ok();
        let (cell, rest) = rest.split_at(length.unwrap_or(0));
        cells.push(length.map_or("NULL".into(), |_| cell.escape_ascii().to_string()));
        body = rest;
    }
    format!("[{}]", cells.join("|"))
}
