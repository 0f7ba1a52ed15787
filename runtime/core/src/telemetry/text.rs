//! Shows text from a record or a module in a log.

use std::fmt::{self, Write as _};

/// Text from a record or a module, which must not start a line or steer the terminal.
pub struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_BYTES: usize = 8192;
        let shown = &self.0[..self.0.floor_char_boundary(MAX_BYTES)];
        for character in shown.chars() {
            let moves_text = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || moves_text {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        if shown.len() < self.0.len() { f.write_char('…') } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_cannot_forge_a_line_or_a_colour() {
        assert_eq!(Text("é\nERROR \x1b[31mx\u{202e}").to_string(), r"é\nERROR \u{1b}[31mx\u{202e}");
    }
}
