//! Reads the files of a `tls` section, so that a wrong one is named before any connection is tried.

use std::fs;
use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use router_config::Tls;
use router_core::Problem;

#[derive(Default)]
pub struct Certificates {
    /// Empty for the system's.
    pub(super) roots: Vec<X509>,
    pub(super) identity: Option<(Vec<X509>, PKey<Private>)>,
}

impl Certificates {
    pub fn read(tls: &Tls) -> Result<Self, Problem> {
        Self::read_unplaced(tls).map_err(|problem| problem.at(tls.place.0.clone()))
    }

    /// For connections to brokers.
    pub fn connector(self) -> Result<SslConnector, Problem> {
        let refused =
            |error| Problem::invalid(format!("OpenSSL refuses the certificates: {error}")).help("check `tls`");
        self.try_connector().map_err(refused)
    }

    fn try_connector(self) -> Result<SslConnector, ErrorStack> {
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        if !self.roots.is_empty() {
            let mut store = X509StoreBuilder::new()?;
            self.roots.into_iter().try_for_each(|root| store.add_cert(root))?;
            connector.set_cert_store(store.build());
        } else if let Some(file) = system_roots() {
            connector.set_ca_file(file)?;
        }
        if let Some((chain, key)) = self.identity {
            connector.set_certificate(&chain[0])?;
            chain.into_iter().skip(1).try_for_each(|issuer| connector.add_extra_chain_cert(issuer))?;
            connector.set_private_key(&key)?;
        }
        Ok(connector.build())
    }

    fn read_unplaced(tls: &Tls) -> Result<Self, Problem> {
        let roots = tls.ca.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let (Some(cert), Some(key)) = (&tls.cert, &tls.key) else { return Ok(Self { roots, identity: None }) };
        let (chain, name) = (certificates(cert)?, key.display());
        // Given no password at all, OpenSSL would ask for one at the terminal.
        let password = tls.key_password.as_ref().map_or("", |password| password.expose()).replace('\0', "");
        let private = PKey::private_key_from_pem_passphrase(&read(key)?, password.as_bytes()).map_err(|_| {
            Problem::invalid(format!("`{name}` holds no private key that can be read"))
                .help("give a PEM file, and its `key_password` if it is encrypted")
        })?;
        if !chain[0].public_key().is_ok_and(|public| public.public_eq(&private)) {
            return Err(Problem::invalid(format!("`{name}` is not the key of `{}`", cert.display()))
                .help("give the matching key, and put the client's own certificate first in its file"));
        }
        Ok(Self { roots, identity: Some((chain, private)) })
    }
}

/// The OpenSSL that is built in knows no file of roots by itself.
pub fn system_roots() -> Option<PathBuf> {
    openssl_probe::probe().cert_file
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    fs::read(path).map_err(|error| {
        Problem::invalid(format!("cannot read `{}`: {error}", path.display()))
            .help("check the path, which is relative to the config")
    })
}

fn certificates(path: &Path) -> Result<Vec<X509>, Problem> {
    X509::stack_from_pem(&read(path)?).ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Problem::invalid(format!("`{}` holds no PEM certificate", path.display()))
            .help("convert a Java keystore or a DER file to PEM, with keytool or openssl")
    })
}
