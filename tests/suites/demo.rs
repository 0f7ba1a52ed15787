//! `router demo`.

use wasm_router_tests::{Router, eventually, until};

#[test]
fn it_shows_where_each_trade_landed() {
    let table = Router::new("demo").run().succeeds().counts([7, 6, 1, 1]).stdout;
    for (key, landing) in
        [("AAPL", "trades-nyse/0"), ("MSFT", "trades-nasdaq/1"), ("BP", "(discarded)"), ("IBM", "trades-dlq/")]
    {
        assert!(
            table.lines().any(|row| row.contains(key) && row.contains(landing)),
            "{key} should land in {landing}:{table}"
        );
    }
}

#[test]
fn it_takes_a_module_that_names_topics_of_its_own() {
    let table = Router::new(r#"demo --module @obedient --set always={"emit":[[{"topic":"mine"},{"value":"new"}]]}"#)
        .run()
        .succeeds()
        .stdout;
    assert_eq!(table.lines().filter(|row| row.contains("mine/") && row.ends_with(" new")).count(), 7, "{table}");
}

#[test]
fn it_can_stay_up_and_route_what_it_is_sent() {
    let demo = Router::new("demo --keep-running").spawn();
    let address = eventually("the address", || {
        Some(demo.stdout().split_once("The broker is at ")?.1.split_once(',')?.0.to_owned())
    });
    let trade = r#"{"marketid":"nasdaq","mine":true}"#;

    Router::new(&format!("run --brokers {address} --to trades")).pipe(trade).succeeds();

    let look = Router::new(&format!("run --brokers {address} --from trades-nasdaq"));
    until("the trade to be routed", || look.run_to_end().lines().contains(&trade));
    demo.stop().counts([1, 1, 0, 0]);
}

#[test]
fn a_rebuilt_module_is_shown_the_trades_again() {
    let router = Router::new("demo --module m.wasm --keep-running");
    let install = |name| std::fs::copy(wasm_router_tests::module(name), router.path("m.wasm")).unwrap();
    install("filter");
    let demo = router.spawn();
    until("the first table", || demo.stdout().contains("The broker is at"));

    install("stamp_a");
    until("the second table", || demo.stdout().matches("LANDED IN").count() == 2);

    let stdout = demo.stop().stdout;
    let (first, second) = stdout.rsplit_once("LANDED IN").unwrap();
    assert_eq!((first.matches("(discarded)").count(), second.matches("trades-nyse/").count()), (3, 7), "{stdout}");
}
