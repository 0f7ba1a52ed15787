//! A certificate authority for one test, which also signs tokens as an identity provider would.

use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use serde_json::json;

#[derive(Clone)]
pub struct Identity {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Identity {
    pub fn authority() -> Self {
        Self::make("authority", None).expect("a certificate")
    }

    /// It is good for 127.0.0.1, and for no other address or name.
    pub fn issue(&self, name: &str) -> Self {
        Self::make(name, Some(self)).expect("a certificate")
    }

    fn make(name: &str, issuer: Option<&Self>) -> Result<Self, ErrorStack> {
        let key = PKey::from_rsa(Rsa::generate(2048)?)?;
        let mut subject = X509Name::builder()?;
        subject.append_entry_by_text("CN", name)?;
        let subject = subject.build();
        let mut certificate = X509::builder()?;
        certificate.set_version(2)?;
        certificate.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
        certificate.set_subject_name(&subject)?;
        certificate.set_issuer_name(issuer.map_or(&*subject, |issuer| issuer.certificate.subject_name()))?;
        certificate.set_not_before(&*Asn1Time::from_unix(1_700_000_000)?)?;
        certificate.set_not_after(&*Asn1Time::days_from_now(2)?)?;
        certificate.set_pubkey(&key)?;
        let extension = match issuer {
            None => BasicConstraints::new().critical().ca().build()?,
            Some(_) => SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None))?,
        };
        certificate.append_extension(extension)?;
        certificate.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;
        Ok(Self { certificate: certificate.build(), key })
    }

    pub fn certificate_pem(&self) -> Vec<u8> {
        self.certificate.to_pem().expect("PEM")
    }

    pub fn key_pem(&self) -> Vec<u8> {
        self.key.private_key_to_pem_pkcs8().expect("PEM")
    }

    /// For a server that this authority vouches for, and that may demand the same of its clients.
    pub fn acceptor(&self, is_mutual: bool) -> SslAcceptor {
        let server = self.issue("server");
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).expect("an acceptor");
        acceptor.set_certificate(&server.certificate).and(acceptor.set_private_key(&server.key)).expect("an identity");
        if is_mutual {
            acceptor.cert_store_mut().add_cert(self.certificate.clone()).expect("a root");
            acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        }
        acceptor.build()
    }

    /// What a broker checks its tokens with.
    pub fn key_set(&self) -> String {
        let rsa = self.key.rsa().expect("an RSA key");
        let [n, e] = [rsa.n(), rsa.e()].map(|number| BASE64_URL_SAFE_NO_PAD.encode(number.to_vec()));
        json!({"keys": [{"kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", "n": n, "e": e}]}).to_string()
    }

    pub fn token(&self, lifetime: Duration) -> String {
        let now = UNIX_EPOCH.elapsed().expect("a clock");
        let (issued, expires) = (now.as_secs(), (now + lifetime).as_secs());
        let claims = json!({"sub": "router", "aud": "kafka", "iss": "test", "iat": issued, "exp": expires});
        let parts = [json!({"alg": "RS256", "kid": "1"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = Signer::new(MessageDigest::sha256(), &self.key)
            .and_then(|mut signer| signer.sign_oneshot_to_vec(signed.as_bytes()));
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.expect("a signature")))
    }
}
