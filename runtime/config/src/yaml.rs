//! Reads YAML into a `Node`, within limits that aliases cannot multiply.

use std::collections::{HashMap, HashSet};

use router_core::{Problem, is_no_break_space};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::Limits;
use super::node::{Entry, Node, Value};

pub fn parse(text: &str, file: &str, limits: &Limits) -> Result<Node, Problem> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), text, file, limits, anchors: HashMap::new(), size: 0 };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(root.unwrap_or_else(|| Node::empty_map(file))),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, place) => {
                let node = reader.node(event, &place, 1)?;
                if !node.is_null() && root.replace(node).is_some() {
                    let problem = Problem::invalid("the file has a second YAML document");
                    return Err(problem.at(place).help("remove the `---` line, or give each router its own file"));
                }
            }
        }
    }
}

/// The value of `--set`. What is not one YAML scalar stays text.
pub fn scalar(text: &str, place: &str) -> Node {
    let quoted = text.starts_with(['"', '\'']).then(|| parse(text, place, &Limits::default()).ok()).flatten();
    let value = match quoted.map(|node| node.value) {
        Some(value @ Value::Text(_)) => value,
        _ if text.is_empty() => Value::Text(String::new()),
        _ => Value::Plain(text.to_owned()),
    };
    Node::new(value, place)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    file: &'a str,
    limits: &'a Limits,
    /// With the size of each.
    anchors: HashMap<usize, (Node, usize)>,
    size: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, String), Problem> {
        match self.parser.next_event() {
            None => Ok((Event::StreamEnd, self.file.to_owned())),
            Some(Ok((event, span))) => Ok((event, format!("{}:{}", self.file, span.start.line()))),
            Some(Err(error)) => Err(Problem::invalid(format!("this is not YAML: {}", error.info()))
                .at(format!("{}:{}", self.file, error.marker().line()))
                .help(self.remedy(error.marker().line()))),
        }
    }

    /// YAML takes a no-break space for a letter, so the error can show only on a later line.
    fn remedy(&self, error_line: usize) -> String {
        let stands_for_space = |line: &str| {
            line.split_once(is_no_break_space)
                .is_some_and(|(before, _)| before.trim().is_empty() || before.ends_with([':', '-']))
        };
        match self.text.lines().take(error_line).position(stands_for_space) {
            Some(index) => format!("line {} holds a no-break space; write an ordinary space there", index + 1),
            None => "indent with spaces, and quote a value that holds `: `, `#` or braces, as in \"${VAR}\"".to_owned(),
        }
    }

    fn node(&mut self, event: Event<'a>, place: &str, depth: usize) -> Result<Node, Problem> {
        self.check_depth(depth, place)?;
        let size_before = self.size;
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, place, depth),
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(text.len(), place)?;
                if tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema()) {
                    // Unnamed, because it may be a password.
                    let problem = Problem::invalid("YAML tags are not supported");
                    return Err(problem.at(place.to_owned()).help("quote a value that starts with `!`"));
                }
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                (if plain { Value::Plain(text.into()) } else { Value::Text(text.into()) }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::List(self.items(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Value::Map(self.entries(depth)?), anchor),
            _ => return Err(Problem::invalid("the file ends inside a value").at(place.to_owned())),
        };
        self.grow(1, place)?;
        let node = Node::new(value, place);
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.size - size_before));
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, place: &str, depth: usize) -> Result<Node, Problem> {
        let Some((node, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(Problem::invalid("an alias refers to the value that contains it").at(place.to_owned()));
        };
        self.grow(size, place)?;
        self.check_depth(depth - 1 + height(&node), place)?;
        Ok(node)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items),
                (event, place) => items.push(self.node(event, &place, depth + 1)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Problem> {
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let (event, place) = self.next()?;
            if event == Event::MappingEnd {
                entries.extend(merged.into_iter().filter(|entry: &Entry| keys.insert(entry.key.clone())));
                return Ok(entries);
            }
            let key = self.node(event, &place, depth + 1)?.value;
            let (event, value_place) = self.next()?;
            let mut node = self.node(event, &value_place, depth + 1)?;
            if node.is_null() {
                node.place.clone_from(&place);
            }
            match key {
                Value::Plain(key) if key == "<<" => merge(node, &mut merged)?,
                Value::Plain(key) | Value::Text(key) if keys.insert(key.clone()) => {
                    entries.push(Entry { key, place, node });
                }
                Value::Plain(key) | Value::Text(key) => {
                    return Err(Problem::invalid(format!("the key `{key}` is given twice"))
                        .at(place)
                        .help("remove one"));
                }
                _ => return Err(Problem::invalid("a key must be text").at(place).help("quote a value with braces")),
            }
        }
    }

    fn grow(&mut self, bytes: usize, place: &str) -> Result<(), Problem> {
        self.size += bytes;
        let limit = self.limits.config_size;
        if self.size > limit.0 {
            return Err(Problem::invalid(format!(
                "with its aliases, the config is over `limits.config_size` ({limit})"
            ))
            .at(place.to_owned())
            .help("raise it with `--limit config_size=SIZE`"));
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize, place: &str) -> Result<(), Problem> {
        let limit = self.limits.config_depth;
        if depth > usize::from(limit.get()) {
            return Err(Problem::invalid(format!("the config is nested deeper than `limits.config_depth` ({limit})"))
                .at(place.to_owned())
                .help("raise it with `--limit config_depth=N`"));
        }
        Ok(())
    }
}

fn merge(node: Node, merged: &mut Vec<Entry>) -> Result<(), Problem> {
    match node.value {
        Value::Map(entries) => merged.extend(entries),
        Value::List(items) => return items.into_iter().try_for_each(|item| merge(item, merged)),
        _ => return Err(Problem::invalid("`<<` merges a map, or a list of maps").at(node.place)),
    }
    Ok(())
}

fn height(node: &Node) -> usize {
    1 + match &node.value {
        Value::List(items) => items.iter().map(height).max().unwrap_or(0),
        Value::Map(entries) => entries.iter().map(|entry| height(&entry.node)).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(node: &Node) -> String {
        let mut json = String::new();
        node.write_json(&mut json);
        json
    }

    fn read(yaml: &str) -> Result<String, String> {
        parse(yaml, "f", &Limits::default()).map(|node| json(&node)).map_err(|problem| problem.message)
    }

    #[test]
    fn scalars_keep_their_type_and_their_digits() {
        let read = read("[1, '1', 1.50, 123456789012345678901234567890, 007, true, no, ~, !!str 2]");
        assert_eq!(read.unwrap(), r#"[1,"1",1.50,123456789012345678901234567890,"007",true,"no",null,"2"]"#);
    }

    #[test]
    fn a_merge_yields_to_the_maps_own_keys() {
        let read = read("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}");
        assert_eq!(read.unwrap(), r#"{"a":{"x":1,"y":2},"b":{"y":3,"x":1}}"#);
    }

    #[test]
    fn aliases_cannot_multiply_past_the_limits() {
        let tenfold = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, vec![format!("*a{n}"); 10].join(","));
        let wide: String = (0..12).map(tenfold).collect();
        let deep: String = (0..99).map(|n| format!("a{}: &a{0} [*a{n}]\n", n + 1)).collect();

        assert!(read(&format!("a0: &a0 0123456789\n{wide}")).unwrap_err().contains("limits.config_size"));
        assert!(read(&format!("a0: &a0 x\n{deep}")).unwrap_err().contains("limits.config_depth"));
    }

    #[test]
    fn a_flags_value_is_one_scalar() {
        let values = ["7", "'7'", "true", "a: b # c", "", "\"open"].map(|text| json(&scalar(text, "--set")));
        assert_eq!(values, ["7", r#""7""#, "true", r#""a: b # c""#, r#""""#, r#""\"open""#]);
    }
}
