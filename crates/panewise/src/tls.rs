//! The server's certificate, for HTTP and the PostgreSQL protocol alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, WrapErr, ensure, miette};
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

#[derive(clap::Args)]
#[group(id = "tls")]
pub struct Options {
    /// Speak only TLS, with this certificate chain in PEM. A renewed file is taken up at once
    #[arg(long, env = "PANEWISE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM, without a passphrase
    #[arg(long, env = "PANEWISE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Options {
    /// `protocol` is the name that a client may ask for in the handshake.
    pub fn acceptor(&self, protocol: &str) -> miette::Result<Option<TlsAcceptor>> {
        let Some(paths) = self.tls_cert.clone().zip(self.tls_key.clone()) else { return Ok(None) };
        let paths = [paths.0, paths.1];
        let texts = read_both(&paths)?;
        let current = Mutex::new((certified(&texts, &paths)?, texts));
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .into_diagnostic()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Renewing { paths, current }));
        config.alpn_protocols = vec![protocol.into()];
        Ok(Some(Arc::new(config).into()))
    }
}

pub fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "the PostgreSQL wire crate brings ring already")]
    ring::default_provider()
}

/// The chain's, then the key's.
type Texts = [Vec<u8>; 2];

/// Reads the files at each handshake, which costs far less than the handshake.
struct Renewing {
    paths: [PathBuf; 2],
    /// The last pair that worked, and the texts that were last tried.
    current: Mutex<(Arc<CertifiedKey>, Texts)>,
}

/// Leaves out the key.
impl std::fmt::Debug for Renewing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(formatter)
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (in_use, tried) = &mut *self.current.lock();
        if let Some(texts) = read_both(&self.paths).ok().filter(|texts| texts != tried) {
            match certified(&texts, &self.paths) {
                Ok(renewed) => {
                    tracing::info!("the renewed certificate is in use");
                    *in_use = renewed;
                }
                Err(error) => tracing::warn!("the former certificate stays in use: {error:#}"),
            }
            *tried = texts;
        }
        Some(Arc::clone(in_use))
    }
}

pub fn read_pem(path: &Path) -> miette::Result<Vec<u8>> {
    let text = std::fs::read(path).into_diagnostic();
    let text = text.wrap_err_with(|| format!("cannot read {}", path.display()))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}

fn read_both([chain, key]: &[PathBuf; 2]) -> miette::Result<Texts> {
    Ok([read_pem(chain)?, read_pem(key)?])
}

fn certified([chain, key]: &Texts, paths: &[PathBuf; 2]) -> miette::Result<Arc<CertifiedKey>> {
    let [chain_path, key_path] = paths.each_ref().map(|path| path.display());
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{chain_path} holds no certificate in PEM");
    // The parser's own message could quote the key.
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| miette!("{key_path} holds no private key in PEM without a passphrase"))?;
    let pair = CertifiedKey::from_der(chain, key, &provider()).into_diagnostic();
    pair.map(Arc::new).wrap_err_with(|| format!("{key_path} is not a usable key for {chain_path}"))
}
