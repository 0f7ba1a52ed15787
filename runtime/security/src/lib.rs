//! Certificates, tokens, and the HTTP client for registries, identity providers and collectors.

mod http;
mod tls;
mod token;

pub use http::{Http, basic_credentials, escaped};
pub use tls::{Certificates, system_roots};
pub use token::Token;
