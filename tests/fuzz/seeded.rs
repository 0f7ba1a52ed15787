//! The fuzzer's properties, on the same mutations of its seeds every time.

use wasm_router_fuzz::TARGETS;

#[test]
fn the_parsers_keep_their_properties() {
    const CASES: usize = 30_000;
    for target in TARGETS {
        let mut random = fastrand::Rng::with_seed(1);
        let accepted = (0..CASES).filter(|_| {
            let mut input = target.seed.to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..=input.len());
                let end = input.len().min(at + random.usize(..3));
                let byte = if random.bool() { random.u8(..) } else { random.choice(target.seed).copied().unwrap() };
                input.splice(at..end, vec![byte; random.usize(..3)]);
            }
            (target.check)(&input)
        });
        let accepted = accepted.count();
        assert!(
            (CASES / 50..CASES).contains(&accepted),
            "{} accepts {accepted}, so it tries one side only",
            target.name
        );
    }
}
