//! Rows as a table, for a terminal or for Markdown.

use comfy_table::{ContentArrangement, Table, presets};

use super::{Results, Row};

const TERMINAL_WIDTH: u16 = 132;

impl Row {
    /// The names of the [`cells`](Self::cells).
    pub(crate) const HEADINGS: [&str; 7] = ["Path", "Ours", "Peers", "Lead", "Goal", "", "Command"];

    /// The row's text, with `between` between the peers.
    pub(crate) fn cells(&self, between: &str) -> [String; 7] {
        let peers = self.peers_text();
        let peers: Vec<_> = peers.iter().map(|peer| printable(peer)).collect();
        [
            printable(&self.path),
            self.ours_text(),
            peers.join(between),
            self.lead_text(),
            self.goal_text(),
            self.verdict().to_owned(),
            printable(&self.command()),
        ]
    }
}

impl Results {
    /// Every row, without its command or any column that all leave empty.
    pub(crate) fn terminal_table(&self) -> String {
        let rows: Vec<_> = self.rows.iter().map(|row| row.cells("\n")).collect();
        let used = |&column: &usize| rows.iter().any(|cells| !cells[column].is_empty());
        let columns: Vec<_> = (0..Row::HEADINGS.len() - 1).filter(used).collect();
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_HORIZONTAL_ONLY)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(TERMINAL_WIDTH)
            .set_header(columns.iter().map(|&column| Row::HEADINGS[column]));
        for cells in &rows {
            table.add_row(columns.iter().map(|&column| &cells[column]));
        }
        table.trim_fmt()
    }

    /// The rows that `wanted` picks.
    pub fn markdown_table(&self, wanted: impl Fn(&Row) -> bool) -> String {
        let mut lines = vec![Row::HEADINGS.join(" | "), ["---"; 7].join(" | ")];
        for row in self.rows.iter().filter(|row| wanted(row)) {
            let mut cells = row.cells("; ").map(|cell| escape_markdown(&cell));
            cells[6] = format!("`{}`", cells[6]);
            lines.push(cells.join(" | "));
        }
        lines.iter().map(|line| format!("| {line} |\n")).collect()
    }
}

/// Saved results may hold anything, and a terminal obeys control characters.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if r"\|<>[]*`&".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
