//! Misbehaves as a record's `do` header says, or as its config says. It calls WASI preview 1, so it
//! also needs the adapter.
#![cfg(target_arch = "wasm32")]

use std::hint::black_box;

use wasm_router_sdk::{Acknowledgement, Config, Edits, Module, Record, Result, Verdict, bail, host, info, schemas};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Unruly {
    always: String,
    in_configure: String,
    in_acknowledgement: String,
    in_close: String,
    #[serde(skip)]
    calls: u64,
}

fn sleep(nanoseconds: u64) {
    let clock =
        wasip1::SubscriptionClock { id: wasip1::CLOCKID_MONOTONIC, timeout: nanoseconds, precision: 0, flags: 0 };
    let event = wasip1::SubscriptionU { tag: wasip1::EVENTTYPE_CLOCK.raw(), u: wasip1::SubscriptionUU { clock } };
    // SAFETY: there is one subscription, and room for one event.
    unsafe { wasip1::poll_oneoff(&wasip1::Subscription { userdata: 0, u: event }, &mut std::mem::zeroed(), 1) }
        .unwrap();
}

fn print(descriptor: wasip1::Fd, text: &str) {
    // SAFETY: the vector describes `text`.
    unsafe { wasip1::fd_write(descriptor, &[wasip1::Ciovec { buf: text.as_ptr(), buf_len: text.len() }]) }.unwrap();
}

/// It keeps nothing in memory, so that it is the engine's stack that runs out.
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    if depth == 0 { host::now() as u32 } else { recurse(depth - 1).rotate_left(3) ^ host::now() as u32 }
}

impl Unruly {
    fn act(&mut self, what: &str) -> Result<Verdict> {
        self.calls += 1;
        match what {
            "fail" => bail!("failed on purpose"),
            "dead-letter" => return Ok(Verdict::dead_letter("refused on purpose")),
            "panic" => panic!("panicked on purpose"),
            "trap" => {
                host::count("before_trap", &[], 1);
                print(2, "last words\n");
                std::arch::wasm32::unreachable()
            }
            "spin" => while black_box(true) {},
            "sleep" => sleep(3_600_000_000_000),
            "recurse" => _ = black_box(recurse(black_box(u32::MAX))),
            "hoard" => loop {
                black_box(Vec::<u8>::with_capacity(16 << 20).leak());
            },
            "huge" => return Ok(Edits::new().value(vec![0; 20 << 20]).into()),
            "multiply" => return Ok(Verdict::emit(vec![Edits::new(); 10_001])),
            "bad-topic" => return Ok(Verdict::forward("no\nsuch topic")),
            "bad-partition" => return Ok(Edits::new().partition(-2).into()),
            "age" => assert!(!self.calls.is_multiple_of(50), "too old"),
            "slow" => {
                sleep(5_000_000);
                return Ok(Edits::new().add_header("call", self.calls.to_string()).into());
            }
            "inflate" => return Ok(Edits::new().value(vec![b'x'; 20_000]).into()),
            "schemas" => {
                let (old, new) = (schemas::by_id(7)?, schemas::latest("trades-value")?);
                let ids =
                    ["other", "other", "old"].map(|text| schemas::register("keys", "AVRO", text).unwrap().to_string());
                let seen =
                    format!("{} {}, {} {}, {}", old.format, old.text, new.id, new.references[0].0, ids.join(" "));
                return Ok(Edits::new().value(seen).into());
            }
            "shout" => {
                print(1, "on stdout\n");
                (0..1000).for_each(|line| info!("line {line}\nERROR forged \x1b[31m"));
            }
            "count" => {
                host::count("odd name", &[("a\"b", "x\"} 1\nforged 2\\"), ("module", "other")], 2);
                host::count("series", &[("call", &self.calls.to_string())], 1);
            }
            "count-alike" => ["x", "x_created", "x_total"].iter().for_each(|name| host::count(name, &[], 1)),
            _ => {}
        }
        Ok(Verdict::Keep)
    }
}

wasm_router_sdk::export!(
    impl Module for Unruly {
        fn configure(config: &Config) -> Result<Self> {
            let mut module: Self = config.parse()?;
            Self::default().act(&std::mem::take(&mut module.in_configure))?;
            Ok(module)
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let what = record.header_text("do")?.unwrap_or(&self.always).to_owned();
            self.act(&what)
        }

        fn on_acknowledgement(&mut self, _: &[Acknowledgement]) {
            let _ = Self::default().act(&self.in_acknowledgement);
        }

        fn close(&mut self) {
            let _ = Self::default().act(&self.in_close);
        }
    }
);
