//! Sends each trade to the topic that the config names for its market.

use std::collections::BTreeMap;

use wasm_router_sdk::{Config, Edits, Module, Record, Result, Verdict, host};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ByMarket {
    topics: BTreeMap<String, String>,
}

wasm_router_sdk::export!(
    impl Module for ByMarket {
        fn configure(config: &Config) -> Result<Self> {
            let module: Self = config.parse()?;
            module.topics.values().for_each(|topic| host::declare_topic(topic));
            Ok(module)
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            // Any of the topics may hold the deleted key.
            if record.is_tombstone() {
                return Ok(Verdict::emit(self.topics.values().map(|topic| Edits::new().topic(topic))));
            }
            let market = record.field("marketid")?.as_str();
            Ok(market.and_then(|market| self.topics.get(market)).map_or(Verdict::Discard, Verdict::forward))
        }
    }
);

#[cfg(test)]
mod tests {
    use wasm_router_sdk::testing;

    use super::*;

    #[test]
    fn each_market_has_its_topic_and_a_delete_reaches_them_all() -> Result<()> {
        let mut module = ByMarket::configure(&Config::new(r#"{"topics":{"lse":"london","nyse":"new-york"}}"#))?;

        assert_eq!(testing::declared_topics(), ["london", "new-york"]);
        assert_eq!(module.route(&Record::new(r#"{"marketid":"lse"}"#))?, Verdict::forward("london"));
        assert_eq!(module.route(&Record::new(r#"{"marketid":"tse"}"#))?, Verdict::Discard);
        let both = Verdict::emit([Edits::new().topic("london"), Edits::new().topic("new-york")]);
        assert_eq!(module.route(&Record::tombstone())?, both);
        Ok(())
    }
}
