//! Short runs of `scripts/chaos`.

use std::process::Command;

#[test]
fn the_guarantees_hold_under_faults() {
    for arguments in ["--rounds 2 --records 100000", "--rounds 1 --records 50000 --protocol consumer --seed 2"] {
        assert!(Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments.split(' ')).status().unwrap().success());
    }
}
