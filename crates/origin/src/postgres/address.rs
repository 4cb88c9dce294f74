//! Where a PostgreSQL server is, who Panewise is to it, and the connection that leads there.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use percent_encoding::percent_decode_str;
use postgres_protocol::message::frontend;
use reqwest::Url;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::wire::Stream;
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
        write!(f, "postgresql://{}:{}/{}", self.host, self.port, self.database)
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
        let (mut mode, mut authorities) = ("prefer".to_owned(), authorities.map(<[u8]>::to_vec));
        for (name, value) in url.query_pairs().into_owned() {
            match name.as_str() {
                "user" => user = Some(value),
                "password" => password = Some(value),
                "sslmode" => mode = value,
                "sslrootcert" if value == "system" => mode = "verify-full".to_owned(),
                "sslrootcert" => {
                    let read = std::fs::read(&value);
                    authorities =
                        Some(read.map_err(|error| setup(format!("cannot read {value}: {error}")))?);
                }
                "application_name" | "connect_timeout" => {}
                _ => {
                    return Err(setup(
                        "its URL takes only user, password, sslmode and sslrootcert",
                    ));
                }
            }
        }
        let tls = match mode.as_str() {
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
            requires_tls: authorities.is_some() || !matches!(mode.as_str(), "allow" | "prefer"),
            tls,
        })
    }

    /// Ready for a startup message.
    pub(super) async fn connect(&self) -> std::io::Result<Stream> {
        let connect = async {
            let mut socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            socket.set_nodelay(true)?;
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
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
