//! The `export!` macro, which makes a function or a [`Module`] the crate's WebAssembly module.

use serde::de::DeserializeOwned;

use crate::batch::{Batch, Decisions, Records};
use crate::{Acknowledgement, Config, Module, Position, Record, Result, Verdict};

/// Exports this crate's one module.
///
/// Give it a function named `route`, `on_consume` or `on_send`. A second parameter receives the
/// module's config:
///
/// ```
/// use wasm_router_sdk::{Record, Result, Verdict};
///
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     market: String,
/// }
///
/// fn route(record: &Record, settings: &Settings) -> Result<Verdict> {
///     Ok(Verdict::keep_if(record.field("marketid")?.as_str() == Some(&settings.market)))
/// }
///
/// wasm_router_sdk::export!(route);
/// ```
///
/// Or wrap an `impl Module` in it. The macro sees which hooks are written, and the router calls no others:
///
/// ```
/// use wasm_router_sdk::{Config, Edits, Module, Record, Result, Verdict};
///
/// struct Numbering {
///     sent: u64,
/// }
///
/// wasm_router_sdk::export!(
///     impl Module for Numbering {
///         fn configure(_: &Config) -> Result<Self> {
///             Ok(Self { sent: 0 })
///         }
///
///         fn on_send(&mut self, _: &Record) -> Result<Verdict> {
///             self.sent += 1;
///             Ok(Edits::new().set_header("number", self.sent.to_string()).into())
///         }
///
///         fn close(&mut self) {
///             wasm_router_sdk::info!("numbered {} copies", self.sent);
///         }
///     }
/// );
/// ```
#[macro_export]
macro_rules! export {
    (impl $($module:ident)::+ for $type:ty { $($body:tt)* }) => {
        impl $($module)::+ for $type { $($body)* }
        $crate::__export!(0 $(| $crate::__hook!($body))*, $crate::__private::from_module::<$type>);
    };
    ($function:ident) => {
        const _: () = assert!(
            $crate::__hook!($function) & $crate::__private::hook::DECIDING != 0,
            "name the function after its hook: `route`, `on_consume` or `on_send`",
        );
        $crate::__export!($crate::__hook!($function), |config| $crate::__private::Function::bind($function, config));
    };
}

#[doc(hidden)]
#[macro_export]
#[rustfmt::skip]
macro_rules! __hook {
    (on_consume) => { $crate::__private::hook::ON_CONSUME };
    (route) => { $crate::__private::hook::ROUTE };
    (on_send) => { $crate::__private::hook::ON_SEND };
    (on_acknowledgement) => { $crate::__private::hook::ON_ACKNOWLEDGEMENT };
    (on_commit) => { $crate::__private::hook::ON_COMMIT };
    ($other:tt) => { 0 };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($hooks:expr, $start:expr) => {
        /// Public, so that the hooks count as used when the crate is built for its tests.
        #[doc(hidden)]
        pub struct __WasmRouterEntry;

        impl $crate::__private::Entry for __WasmRouterEntry {
            const HOOKS: u8 = $hooks;
            const START: $crate::__private::Start = $start;
        }

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Component = $crate::__private::Component<__WasmRouterEntry>;
    $crate::__private::bindings::export!(Component with_types_in $crate::__private::bindings);
        };
    };
}

/// The bits of `Entry::HOOKS`.
pub mod hook {
    pub const ON_CONSUME: u8 = 1;
    pub const ROUTE: u8 = 2;
    pub const ON_SEND: u8 = 4;
    pub const ON_ACKNOWLEDGEMENT: u8 = 8;
    pub const ON_COMMIT: u8 = 16;
    pub const DECIDING: u8 = ON_CONSUME | ROUTE | ON_SEND;
}

pub type Start = fn(&Config) -> Result<Box<dyn Running>>;

pub trait Entry {
    const HOOKS: u8;
    const START: Start;
}

/// A configured module. It takes whole batches, so that a hook is inlined into the loop over them.
pub trait Running {
    fn process(&mut self, hook: u8, batch: Batch<'_>) -> Decisions;
    fn on_acknowledgement(&mut self, _acknowledgements: &[Acknowledgement]) {}
    fn on_commit(&mut self, _offsets: &[Position]) {}
    fn close(&mut self) {}
}

pub fn from_module<M: Module>(config: &Config) -> Result<Box<dyn Running>> {
    Ok(Box::new(Hooks(M::configure(config)?)))
}

struct Hooks<M>(M);

impl<M: Module> Running for Hooks<M> {
    fn process(&mut self, hook: u8, batch: Batch<'_>) -> Decisions {
        self.0.on_batch(Records(batch.clone()));
        match hook {
            hook::ON_CONSUME => batch.decide(|record| self.0.on_consume(record)),
            hook::ROUTE => batch.decide(|record| self.0.route(record)),
            _ => batch.decide(|record| self.0.on_send(record)),
        }
    }

    fn on_acknowledgement(&mut self, acknowledgements: &[Acknowledgement]) {
        self.0.on_acknowledgement(acknowledgements);
    }

    fn on_commit(&mut self, offsets: &[Position]) {
        self.0.on_commit(offsets);
    }

    fn close(&mut self) {
        self.0.close();
    }
}

struct OneHook<F>(F);

impl<F: FnMut(&Record) -> Result<Verdict>> Running for OneHook<F> {
    fn process(&mut self, _: u8, batch: Batch<'_>) -> Decisions {
        batch.decide(&mut self.0)
    }
}

/// `Parameters` only keeps the two implementations apart.
#[diagnostic::on_unimplemented(
    message = "a hook is `fn(&Record) -> Result<Verdict>` or `fn(&Record, &YourConfig) -> Result<Verdict>`",
    note = "`YourConfig` needs `#[derive(serde::Deserialize)]`"
)]
pub trait Function<Parameters> {
    fn bind(self, config: &Config) -> Result<Box<dyn Running>>;
}

impl<F: Fn(&Record) -> Result<Verdict> + 'static> Function<()> for F {
    fn bind(self, _: &Config) -> Result<Box<dyn Running>> {
        Ok(Box::new(OneHook(self)))
    }
}

impl<F: Fn(&Record, &C) -> Result<Verdict> + 'static, C: DeserializeOwned + 'static> Function<(C,)> for F {
    fn bind(self, config: &Config) -> Result<Box<dyn Running>> {
        let config = config.parse()?;
        Ok(Box::new(OneHook(move |record: &Record| self(record, &config))))
    }
}
