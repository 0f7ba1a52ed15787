//! Certificates, tokens, and the HTTP client that the registry and an identity provider are asked with.

mod http;
mod tls;
mod token;

pub use http::{Http, basic_credentials, escaped};
pub use tls::{Certificates, system_roots};
pub use token::Token;
