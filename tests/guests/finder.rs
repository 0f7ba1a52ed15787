//! Has the router find the field whose path is a record's key, and makes the answer its value. It counts how many
//! answers it is given. The path `far` makes it ask about a record that is not there, and the config `{"early":1}`
//! about a batch that is not.
#![cfg(target_arch = "wasm32")]

use exports::router::guest::batching::{Batch, Decisions, Guest, Hook, Verdict};
use router::guest::types::Edit;
use router::guest::{fields, host};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "
        package test:guest;
        world finder {
            import router:guest/host@1.1.0;
            import router:guest/fields@1.1.0;
            export router:guest/batching@1.1.0;
        }
    ",
    world: "test:guest/finder",
    generate_all,
});

struct Finder;

fn number(bytes: &[u8], at: usize) -> usize {
    i32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

impl Guest for Finder {
    fn hooks() -> Vec<Hook> {
        if host::config().contains("early") {
            host::batch_layout();
        }
        vec![Hook::Route]
    }

    fn process(_: Hook, Batch { data, count, .. }: Batch) -> Decisions {
        let (layout, mut known) = (host::batch_layout(), std::collections::BTreeMap::<_, (usize, Vec<String>)>::new());
        let outcomes = (0..count as usize).map(|index| {
            let key = number(&layout, 8 * index) + 28;
            let path = str::from_utf8(&data[key..key + number(&data, key - 4)]).unwrap();
            if known.get(path).is_none_or(|(first, answers)| index - first >= answers.len()) {
                let names: Vec<_> = path.split('.').map(str::to_owned).collect();
                let answers = fields::find_many(&names, if path == "far" { count } else { index as u32 });
                let answers: Vec<_> = answers.split('\0').map(str::to_owned).collect();
                host::count("answers", &[], answers.len() as u64);
                known.insert(path, (index, answers));
            }
            let (first, answers) = &known[path];
            Ok(Verdict::Emit(vec![vec![Edit::ValueText(answers[index - first].clone())]]))
        });
        Decisions { outcomes: outcomes.collect(), choices: (0..count).collect() }
    }
}

export!(Finder);
