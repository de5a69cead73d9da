//! Lines and tables for people. They stay short, and carry no control characters.

use std::fmt::{self, Display};

use chrono::{DateTime, SubsecRound, Utc};
use comfy_table::{CellAlignment, Table, presets};
pub(crate) use retention_core::words::{count, counted};
use retention_core::{Act, RunSummary, time::rfc3339};

const MOST_ITEMS: usize = 30;

#[derive(Default)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn of(write: impl FnOnce(&mut Self)) -> Self {
        let mut text = Self::default();
        write(&mut text);
        text
    }

    pub(crate) fn line(&mut self, line: impl Display) {
        self.0 += printable(&line.to_string()).trim_end();
        self.0.push('\n');
    }

    /// One empty line between two blocks.
    pub(crate) fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub(crate) fn paragraph(&mut self, line: impl Display) {
        self.gap();
        self.line(line);
    }

    /// A heading and its first items; nothing if there are none.
    pub(crate) fn list(&mut self, heading: &str, items: &[impl Display]) {
        if !items.is_empty() {
            self.paragraph(format_args!("{heading}:"));
            items.iter().take(MOST_ITEMS).for_each(|item| self.line(format_args!("  - {item}")));
            self.left_out(items.len(), MOST_ITEMS);
        }
    }

    /// Labelled values; those that are `None` are left out.
    pub(crate) fn facts<const N: usize>(&mut self, facts: [(&str, Option<String>); N]) {
        let width = facts.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        self.gap();
        for (label, value) in facts {
            value.into_iter().for_each(|value| self.line(format_args!("{label:width$}  {value}")));
        }
    }

    /// A table of the first rows.
    pub(crate) fn excerpt<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) {
        let total = rows.len();
        self.table(headings, rows.take(MOST_ITEMS));
        self.left_out(total, MOST_ITEMS);
    }

    /// A table; nothing if there are no rows. A heading that starts with `>` aligns its column to the right.
    pub(crate) fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(headings.map(|heading| heading.trim_start_matches('>')));
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
        for (column, heading) in table.column_iter_mut().zip(headings) {
            let alignment = if heading.starts_with('>') { CellAlignment::Right } else { CellAlignment::Left };
            column.set_padding((0, 2)).set_cell_alignment(alignment);
        }
        if !table.is_empty() {
            self.gap();
            table.lines().for_each(|line| self.line(line));
        }
    }

    pub(crate) fn left_out(&mut self, total: usize, shown: usize) {
        if total > shown {
            self.line(format_args!("… and {} more; --json lists all", count((total - shown) as u64)));
        }
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Escapes, as JSON does, what could move a terminal's cursor or reverse the direction of its text.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// One word of a shell command that is printed for the user to run.
pub(crate) fn quoted(word: impl Display) -> String {
    let word = word.to_string();
    shlex::try_quote(&word).map_or_else(|_| word.clone(), String::from)
}

pub(crate) fn period(days: u32) -> String {
    if days == 0 { "forever".to_owned() } else { counted(days.into(), "day") }
}

/// An instant to the second.
pub(crate) fn moment(instant: impl Into<Option<DateTime<Utc>>>) -> String {
    instant.into().map_or_else(|| "-".to_owned(), |instant| rfc3339(instant.trunc_subsecs(0)))
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Who did it, when and why.
pub(crate) fn act(Act { actor, at, reason, .. }: &Act) -> String {
    format!("{} by {actor}{}", moment(*at), reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())
}

pub(crate) fn deleted(run: &RunSummary) -> String {
    count(run.deleted) + if run.exact { "" } else { " (inexact)" }
}

/// An enum's variant as its JSON spells it.
pub(crate) fn word(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// The start of free text, for a table's cell.
pub(crate) fn brief(text: &str) -> String {
    if text.chars().count() > 60 { format!("{text:.59}…") } else { text.to_owned() }
}
