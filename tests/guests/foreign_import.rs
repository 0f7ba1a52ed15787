//! Imports an interface that the router does not have, and calls it for a record with a key.
#![cfg(target_arch = "wasm32")]

use exports::router::guest::routing::{Failure, Guest, Message, Verdict};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "
        package test:guest;
        interface web { resource request { constructor(); } }
        interface client { use web.{request}; send: func(request: request); }
        world browsing { import client; export router:guest/routing@1.1.0; }
    ",
    world: "test:guest/browsing",
    generate_all,
});

struct Browsing;

impl Guest for Browsing {
    fn route(message: Message) -> Result<Verdict, Failure> {
        if message.key.is_some() {
            test::guest::client::send(test::guest::web::Request::new());
        }
        Ok(Verdict::Keep)
    }
}

export!(Browsing);
