//! Lays a report out in columns, for a person.

use console::{Alignment, measure_text_width, pad_str, style};
use router_core::Text;

#[derive(Clone, Copy)]
pub enum Column {
    Text(&'static str),
    Number(&'static str),
}

pub struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let headings = columns.map(|(Column::Text(name) | Column::Number(name))| style(name).bold().to_string());
        let shown = |cell: String| if cell.is_empty() { "-".to_owned() } else { Text(&cell).to_string() };
        Self { columns, rows: [headings].into_iter().chain(rows.into_iter().map(|row| row.map(shown))).collect() }
    }
}

impl<const N: usize> std::fmt::Display for Table<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(width);
        for row in &self.rows {
            let cells = row.iter().zip(self.columns).zip(widths).map(|((cell, column), width)| match column {
                Column::Text(_) => pad_str(cell, width, Alignment::Left, None),
                Column::Number(_) => pad_str(cell, width, Alignment::Right, None),
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// As in "1 record" and "2 records".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
