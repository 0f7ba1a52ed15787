//! Variables, from the process and from `--env-file`, and their expansion in a config's values.
//!
//! The file is parsed here because dotenv libraries expand `$` inside values, which
//! mangles passwords, and quote the offending line in their errors, which leaks them.

use std::collections::{BTreeMap, HashMap};

use router_core::Problem;

use super::files::Files;
use super::findings::Findings;
use super::node::{Node, Value};

#[derive(Default)]
pub struct Environment<'a> {
    /// A test's own, which win over all others.
    fixed: BTreeMap<String, String>,
    from_file: HashMap<String, String>,
    files: Option<&'a Files>,
    /// A test file has no variables, so there any other `${` is text.
    has_only_files: bool,
}

impl<'a> Environment<'a> {
    pub fn with_file(text: &str, file: &str) -> Result<Self, Problem> {
        let mut from_file = HashMap::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            if !rest.starts_with('#') {
                let (name, value) = assignment(&mut rest).map_err(|error| {
                    let line = text[..start].matches('\n').count() + 1;
                    Problem::invalid(error).at(format!("{file}:{line}")).help("write NAME=value, one on each line")
                })?;
                from_file.insert(name.to_owned(), value);
            }
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        Ok(Self { from_file, ..Self::default() })
    }

    /// The process's own variables win, so that one value can be tried without editing the file.
    fn get(&self, name: &str) -> Result<Option<String>, Problem> {
        match self.fixed.get(name).cloned().map(Ok).or_else(|| std::env::var_os(name).map(|value| value.into_string()))
        {
            Some(Ok(value)) => Ok(Some(value)),
            Some(Err(_)) => Err(Problem::invalid(format!("the variable `{name}` is not UTF-8"))),
            None => Ok(self.from_file.get(name).cloned()),
        }
    }

    pub fn with_variables(self, fixed: &BTreeMap<String, String>) -> Self {
        Self { fixed: fixed.clone(), ..self }
    }

    pub fn with_files(self, files: &'a Files) -> Self {
        Self { files: Some(files), ..self }
    }

    pub fn of_only_files(files: &'a Files) -> Self {
        Self { files: Some(files), has_only_files: true, ..Self::default() }
    }

    pub fn expand(&self, node: &mut Node, path: &[String], findings: &Findings) {
        let expand = |key: String, child| self.expand(child, &[path, &[key]].concat(), findings);
        match &mut node.value {
            Value::Plain(text) | Value::Text(text) if text.contains("${") => match self.expand_text(text) {
                Ok(text) => node.value = Value::Text(text),
                Err(problem) => findings.set_aside(
                    node,
                    path,
                    Problem { place: problem.place.or(Some(node.place.clone())), ..problem },
                ),
            },
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    expand(index.to_string(), item);
                }
            }
            Value::Map(entries) => {
                for entry in entries.iter_mut() {
                    expand(entry.key.clone(), &mut entry.node);
                }
            }
            _ => {}
        }
    }

    fn expand_text(&self, mut text: &str) -> Result<String, Problem> {
        let malformed = || {
            Problem::invalid("`${` does not start a variable").help(
                "write `${NAME}`, `${NAME:-default}` or `${file:PATH}`, which do not nest, or `$${` for a literal `${`",
            )
        };
        let (mut expanded, mut unset) = (String::new(), Vec::new());
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            // `${file:-x}` is the variable `file` with a default.
            let path = after.strip_prefix("file:").filter(|path| !path.starts_with('-'));
            if self.has_only_files && path.is_none() {
                expanded.push_str("${");
                text = after;
                continue;
            }
            if before.ends_with('$') {
                expanded.push('{');
                text = after;
                continue;
            }
            if let Some((files, path)) = self.files.zip(path) {
                let (path, after) =
                    path.split_once('}').filter(|(path, _)| !path.contains("${")).ok_or_else(malformed)?;
                expanded.push_str(&files.read(path)?);
                text = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
            let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, text)| (name, Some(text)));
            if !is_name(name) || inside.contains("${") {
                return Err(malformed());
            }
            match (self.get(name)?, default) {
                (Some(value), default) if !value.is_empty() || default.is_none() => expanded.push_str(&value),
                (_, Some(default)) => expanded.push_str(default),
                (_, None) => unset.push(name),
            }
            text = after;
        }
        let message = match unset[..] {
            [] => return Ok(expanded + text),
            [name] => format!("the variable `{name}` is not set"),
            _ => format!("the variables `{}` are not set", unset.join("`, `")),
        };
        Err(Problem::invalid(message)
            .help(format!("export it, put it in a file for `--env-file`, or write `${{{}:-default}}`", unset[0])))
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Leaves `rest` on the line where the value ends.
fn assignment<'a>(rest: &mut &'a str) -> Result<(&'a str, String), &'static str> {
    const BLANK: [char; 2] = [' ', '\t'];
    let first_line = |text: &'a str| text.split('\n').next().unwrap_or_default();
    let (left, _) = first_line(rest).split_once('=').ok_or("this line has no `=`")?;
    let name = left.strip_prefix("export").filter(|name| name.starts_with(BLANK)).unwrap_or(left).trim();
    if !is_name(name) {
        return Err("a variable's name has only letters, digits and `_`");
    }
    let right = &rest[left.len() + 1..];
    let Some(quote) = right.trim_start_matches(BLANK).chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let line = first_line(right);
        let comment = [" #", "\t#"].iter().filter_map(|start| line.find(start)).min();
        return Ok((name, line[..comment.unwrap_or(line.len())].trim().to_owned()));
    };

    let mut characters = right.trim_start_matches(BLANK)[1..].chars();
    let mut value = String::new();
    loop {
        match characters.next().ok_or("this line's quote is never closed")? {
            character if character == quote => break,
            '\\' if quote == '"' => match characters.next() {
                Some('n') => value.push('\n'),
                Some(escaped @ ('"' | '\\' | '$')) => value.push(escaped),
                other => value.extend(['\\'].into_iter().chain(other)),
            },
            character => value.push(character),
        }
    }
    *rest = characters.as_str();
    match first_line(rest).trim_start().chars().next() {
        None | Some('#') => Ok((name, value)),
        Some(_) => Err("there is text after the closing quote"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_env_file_is_read_as_people_write_it() {
        let file =
            "# note\n\nexport T_A=1 # one\nT_B = 'p$w \\n#'\nT_C=\"x\\\"\ny\\n\" # two\nT_D=a#b=$c\nT_E=\nexportT=5";
        let environment = Environment::with_file(file, "f").unwrap();
        let expanded = environment.expand_text("${T_A}|${T_B}|${T_C}|${T_D}|${T_E}|${T_E:-d}|${exportT}");
        assert_eq!(expanded.unwrap(), "1|p$w \\n#|x\"\ny\n|a#b=$c||d|5");
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        let problem = Environment::with_file("A=1\n\nB='secret", "f").err().unwrap();
        assert_eq!((problem.place.unwrap().as_str(), problem.message.contains("secret")), ("f:3", false));
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn a_value_is_never_expanded_twice(secret in "[${}:a-]{0,12}") {
            let environment = Environment { from_file: [("T_SECRET".to_owned(), secret.clone())].into(), ..Environment::default() };
            prop_assert_eq!(environment.expand_text("<${T_SECRET}>").unwrap(), format!("<{secret}>"));
        }

        #[test]
        fn escaped_text_comes_back_as_it_was(text in "[${}:aé-]{0,12}") {
            prop_assert_eq!(Environment::default().expand_text(&text.replace("${", "$${")).unwrap(), text);
        }

        #[test]
        fn any_env_file_is_read_or_refused_with_its_line(text in "[A=é'\"\\\\# \n]{0,16}") {
            prop_assert!(Environment::with_file(&text, "f").err().is_none_or(|problem| problem.place.is_some()));
        }
    }
}
