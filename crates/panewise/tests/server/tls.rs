//! TLS on both protocols, with certificates that each test makes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use tempfile::tempdir;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::harness::{Server, panewise, refusal, serve};

fn issue(dir: &Path) -> CertificateDer<'static> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let as_windows_saves = format!("\u{feff}{}", issued.cert.pem().replace('\n', "\r\n"));
    std::fs::write(dir.join("cert.pem"), as_windows_saves).unwrap();
    std::fs::write(dir.join("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    issued.cert.der().clone()
}

fn secured(dir: &Path) -> Command {
    let mut command = serve(dir, None);
    command.current_dir(dir).args(["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    command
}

fn trusting(only: &CertificateDer<'static>, socket: TcpStream) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(only.clone()).unwrap();
    #[expect(deprecated, reason = "it is the server's own provider")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    StreamOwned::new(
        ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap(),
        socket,
    )
}

fn is_ready(server: &Server, trusted: &CertificateDer<'static>) -> bool {
    let mut stream = trusting(trusted, TcpStream::connect(&server.address).unwrap());
    let mut status = [0; 12];
    let sent = stream.write_all(b"GET /-/ready HTTP/1.1\r\nHost: localhost\r\n\r\n");
    sent.and_then(|()| stream.read_exact(&mut status)).is_ok() && status == *b"HTTP/1.1 200"
}

#[test]
fn https_is_served_with_the_newest_usable_certificate() {
    let dir = tempdir().unwrap();
    let first = issue(dir.path());
    let server = Server::start(&mut secured(dir.path()));
    let _never_shakes_hands = TcpStream::connect(&server.address).unwrap();
    assert!(is_ready(&server, &first));
    let plain = server.get("/-/ready", &[]);
    assert!(plain.status == 400 && plain.text.contains("use https://"), "{plain:?}");

    let second = issue(dir.path());
    assert!(is_ready(&server, &second) && !is_ready(&server, &first));
    std::fs::write(dir.path().join("key.pem"), "half written").unwrap();
    assert!(is_ready(&server, &second));
    assert!(server.stop().success());
}

#[test]
fn a_command_checks_the_servers_certificate() {
    let (dir, other) = (tempdir().unwrap(), tempdir().unwrap());
    let _ = [&dir, &other].map(|dir| issue(dir.path()));
    let server = Server::start(&mut secured(dir.path()));
    let backup = |trusted: &Path| {
        let mut command = panewise("backup");
        command.args(["-", "--url", &format!("https://{}", server.address), "--tls-ca"]);
        command.arg(trusted.join("cert.pem"));
        command
    };
    assert!(backup(dir.path()).output().unwrap().stdout.starts_with(b"manifest\0"));
    assert!(refusal(&mut backup(other.path())).contains("--tls-ca"));
}

#[test]
fn unusable_files_stop_the_start_and_are_named() {
    let dir = tempdir().unwrap();
    let said = || refusal(&mut secured(dir.path()));
    assert!(said().contains("cannot read cert.pem"));
    issue(dir.path());
    let former_key = std::fs::read(dir.path().join("key.pem")).unwrap();
    issue(dir.path());
    std::fs::write(dir.path().join("key.pem"), &former_key).unwrap();
    assert!(said().contains("key.pem is not a usable key for cert.pem"));
    std::fs::write(dir.path().join("cert.pem"), &former_key).unwrap();
    assert!(said().contains("cert.pem holds no certificate"));
    assert!(!dir.path().join("data").exists());
}

#[cfg(feature = "sql")]
#[tokio::test(flavor = "multi_thread")]
async fn the_postgresql_password_is_asked_for_only_over_tls() {
    let dir = tempdir().unwrap();
    let certificate = issue(dir.path());
    let flags = ["--pg-listen", "127.0.0.1:0", "--token", "pw"];
    let mut server = Server::start(secured(dir.path()).args(flags));
    let address = server.postgres_address();
    let plain = crate::harness::connect(&address, "pw").await.unwrap_err();
    assert_eq!(plain.code().unwrap().code(), "28000");

    let (mut socket, mut accepted) = (TcpStream::connect(address).unwrap(), [0]);
    socket.write_all(b"\0\0\0\x08\x04\xd2\x16\x2f").unwrap();
    socket.read_exact(&mut accepted).unwrap();
    assert_eq!(accepted, *b"S");
    let mut stream = trusting(&certificate, socket);
    for (sent, expected) in [
        (&b"\0\0\0\x12\0\x03\0\0user\0ann\0\0"[..], b"R\0\0\0\x08\0\0\0\x03"),
        (b"p\0\0\0\x07pw\0", b"R\0\0\0\x08\0\0\0\0"),
    ] {
        let mut reply = [0; 9];
        stream.write_all(sent).and_then(|()| stream.read_exact(&mut reply)).unwrap();
        assert_eq!(reply, *expected);
    }
}
