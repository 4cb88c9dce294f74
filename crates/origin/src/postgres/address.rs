//! Where a PostgreSQL server is, who Panewise is to it, and the connection that leads there.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use percent_encoding::percent_decode_str;
use postgres_protocol::message::frontend;
use reqwest::Url;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::wire::{Stream, tune};
use crate::OriginError;
use crate::tables::Result;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;

pub struct Address {
    host: String,
    port: u16,
    pub(super) user: String,
    pub(super) password: Vec<u8>,
    pub(super) database: String,
    tls: Option<TlsConnector>,
    requires_tls: bool,
}

/// Without the password.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port, database, .. } = self;
        match host.contains(':') {
            true => write!(f, "postgresql://[{host}]:{port}/{database}"),
            false => write!(f, "postgresql://{host}:{port}/{database}"),
        }
    }
}

fn setup(cause: impl ToString) -> OriginError {
    OriginError::Setup(cause.to_string())
}

impl Address {
    /// No error repeats the text, which may hold a password. `password` is for a URL without one.
    pub fn parse(text: &str, password: Option<&str>, authorities: Option<&[u8]>) -> Result<Self> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let form = || setup("its URL must be like postgresql://user:password@host:5432/database");
        let url = url.ok_or_else(form)?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let given = |text: &str| Some(decoded(text)).filter(|text| !text.is_empty());
        let mut user = given(url.username());
        let mut password = url.password().map(decoded).or(password.map(str::to_owned));
        let (mut mode, mut roots) = (None, None);
        // It is no form, so a `+` is no space.
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(form)?;
            match name {
                "user" => user = given(value),
                "password" => password = Some(decoded(value)),
                "sslmode" => mode = Some(decoded(value)),
                "sslrootcert" => roots = Some(decoded(value)),
                "application_name" | "connect_timeout" => {}
                _ => {
                    return Err(setup(
                        "its URL takes only user, password, sslmode and sslrootcert",
                    ));
                }
            }
        }
        let (mode, authorities) = match (mode.as_deref(), roots.as_deref()) {
            (None | Some("verify-full"), Some("system")) => ("verify-full", None),
            (_, Some("system")) => {
                return Err(setup("sslrootcert=system needs sslmode=verify-full"));
            }
            (mode, Some(path)) => {
                let read = std::fs::read(path);
                let pem = read.map_err(|error| setup(format!("cannot read {path}: {error}")))?;
                (mode.unwrap_or("prefer"), Some(pem))
            }
            (mode, None) => (mode.unwrap_or("prefer"), authorities.map(<[u8]>::to_vec)),
        };
        let tls = match mode {
            "disable" => None,
            "allow" | "prefer" | "require" => Some(connector(authorities.as_deref(), false)?),
            "verify-ca" | "verify-full" => Some(connector(authorities.as_deref(), true)?),
            _ => return Err(setup("sslmode must be disable, prefer, require or verify-full")),
        };
        let user = user.ok_or_else(form)?;
        Ok(Self {
            host: url.host_str().ok_or_else(form)?.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(DEFAULT_PORT),
            database: given(url.path().trim_start_matches('/')).unwrap_or_else(|| user.clone()),
            user,
            password: password.unwrap_or_default().into_bytes(),
            requires_tls: authorities.is_some() || !matches!(mode, "allow" | "prefer"),
            tls,
        })
    }

    /// Ready for a startup message.
    pub(super) async fn connect(&self) -> std::io::Result<Stream> {
        let connect = async {
            let mut socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            tune(&socket)?;
            let Some(tls) = &self.tls else { return Ok(Box::new(socket) as Stream) };
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request).await?;
            match socket.read_u8().await? {
                b'S' => {
                    let name =
                        ServerName::try_from(self.host.clone()).map_err(std::io::Error::other)?;
                    Ok(Box::new(tls.connect(name, socket).await?) as Stream)
                }
                b'N' if !self.requires_tls => Ok(Box::new(socket) as Stream),
                _ => Err(std::io::Error::other("it does not offer TLS")),
            }
        };
        tokio::time::timeout(CONNECT_LIMIT, connect).await?
    }
}

/// As in libpq, a server's certificate is checked only on request, or if an authority is named.
fn connector(authorities: Option<&[u8]>, verifies: bool) -> Result<TlsConnector> {
    #[expect(deprecated, reason = "the PostgreSQL wire crate brings ring already")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(setup)?;
    let builder = match authorities {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
            if roots.is_empty() {
                return Err(setup("the CA file holds no PEM certificate"));
            }
            builder.with_root_certificates(roots)
        }
        None if verifies => builder.with_platform_verifier().map_err(setup)?,
        None => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    Ok(Arc::new(builder.with_no_client_auth()).into())
}

/// Anyone could sign for a certificate of their own, so signatures go unchecked too. A check would
/// refuse certificates of version 1, which OpenSSL has long made by default.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_means_what_it_means_to_libpq() {
        let parse = |rest: &str| Address::parse(&format!("postgresql://{rest}"), None, None);
        let address = parse("[::1]/shop?user=a%20b&password=c+d%26").unwrap();
        assert_eq!((address.user.as_str(), &address.password[..]), ("a b", &b"c+d&"[..]));
        assert_eq!(address.to_string(), "postgresql://[::1]:5432/shop");
        for weak in ["sslrootcert=system&sslmode=require", "sslmode=disable&sslrootcert=system"] {
            let refusal = parse(&format!("a@db?{weak}")).err().unwrap();
            assert!(refusal.to_string().contains("needs sslmode=verify-full"), "{weak}");
        }
    }
}
