//! Compiles regular expressions once, and reads replacements.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex_automata::PatternID;
use regex_automata::meta::Regex;
use regex_automata::util::interpolate;

/// For the patterns that are computed. Those that the config spells out are all kept.
const MOST_BYTES: usize = 32 << 20;
/// About what searching with one adds to it.
const SEARCH_BYTES: usize = 16 << 10;

#[derive(Default)]
struct Compiled {
    literal: HashMap<String, Rc<Regex>>,
    computed: HashMap<String, Rc<Regex>>,
    computed_bytes: usize,
}

thread_local! {
    static COMPILED: RefCell<Compiled> = RefCell::default();
}

fn compile(source: &str) -> Result<Rc<Regex>, String> {
    Regex::new(source).map(Rc::new).map_err(|error| {
        let why = error.syntax_error().map_or("it is too large".to_owned(), ToString::to_string);
        format!("a pattern is not valid: {}", why.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

pub fn literal(source: &str) -> Result<Rc<Regex>, String> {
    COMPILED.with_borrow_mut(|compiled| {
        let regex = compiled.literal.get(source).cloned().map_or_else(|| compile(source), Ok)?;
        compiled.literal.insert(source.to_owned(), Rc::clone(&regex));
        Ok(regex)
    })
}

pub fn get(source: &str) -> Result<Rc<Regex>, String> {
    COMPILED.with_borrow_mut(|Compiled { literal, computed, computed_bytes }| {
        if let Some(regex) = literal.get(source).or_else(|| computed.get(source)) {
            return Ok(Rc::clone(regex));
        }
        let size = |source: &str, regex: &Regex| source.len() + regex.memory_usage() + SEARCH_BYTES;
        let regex = compile(source)?;
        *computed_bytes += size(source, &regex);
        // Only as many go as must, so one pattern too many does not have all the others compiled again.
        while *computed_bytes > MOST_BYTES
            && let Some((source, regex)) = computed.extract_if(|_, _| true).next()
        {
            *computed_bytes -= size(&source, &regex);
        }
        computed.insert(source.to_owned(), Rc::clone(&regex));
        Ok(regex)
    })
}

/// The library would read `$1_old` as one name, so a number gets braces.
fn braced(replacement: &str) -> String {
    let (mut braced, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('$') {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let (reference, after) = match after.strip_prefix('$') {
            Some(after) => ("$".to_owned(), after),
            None if digits > 0 => (format!("{{{}}}", &after[..digits]), &after[digits..]),
            None => (String::new(), after),
        };
        braced.extend([before, "$", &reference]);
        rest = after;
    }
    braced + rest
}

/// A group that the replacement names, and the pattern lacks.
pub fn missing_group(regex: &Regex, replacement: &str) -> Option<String> {
    let (groups, mut by_number, mut by_name) = (regex.group_info(), None, None);
    interpolate::string(
        &braced(replacement),
        |index, _| by_number = by_number.or((index >= groups.group_len(PatternID::ZERO)).then_some(index)),
        |name| {
            let index = groups.to_index(PatternID::ZERO, name);
            by_name = by_name.take().or(index.is_none().then(|| name.to_owned()));
            index
        },
        &mut String::new(),
    );
    by_number.map(|index| index.to_string()).or(by_name)
}

pub fn replace_all(regex: &Regex, text: &str, replacement: &str) -> String {
    let (replacement, mut replaced, mut done) = (braced(replacement), String::new(), 0);
    for groups in regex.captures_iter(text) {
        let Some(whole) = groups.get_match() else { continue };
        replaced.push_str(&text[done..whole.start()]);
        groups.interpolate_string_into(text, &replacement, &mut replaced);
        done = whole.end();
    }
    replaced + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hundreds_of_patterns_are_each_compiled_once() {
        let first = [literal("^spelt-0").unwrap(), get("^computed-0").unwrap()];
        for number in 1..300 {
            literal(&format!("^spelt-{number}")).and_then(|_| get(&format!("^computed-{number}"))).unwrap();
        }
        assert!(Rc::ptr_eq(&first[0], &get("^spelt-0").unwrap()));
        assert!(Rc::ptr_eq(&first[1], &get("^computed-0").unwrap()));
    }

    #[test]
    fn computed_patterns_stay_within_their_memory() {
        let most = MOST_BYTES / SEARCH_BYTES;
        (0..most + 100).for_each(|number| drop(get(&number.to_string())));
        assert!(COMPILED.with_borrow(|compiled| (most / 2..=most).contains(&compiled.computed.len())));
    }
}
