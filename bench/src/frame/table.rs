//! Rows as a table, for a terminal or for Markdown.

use comfy_table::{ContentArrangement, Table, presets};

use super::{Results, Row};

const TERMINAL_WIDTH: u16 = 132;
/// The command's place among a row's cells.
const COMMAND: usize = 6;

impl Row {
    /// The names of the [`cells`](Self::cells).
    pub(crate) const HEADINGS: [&str; 7] =
        ["Path", "Ours", "Peers", "Lead", "Goal", "Result", "Command"];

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

    /// The places of the cells that are not empty in all of `rows`.
    pub(crate) fn columns_in_use(rows: &[&Self]) -> Vec<usize> {
        let cells: Vec<_> = rows.iter().map(|row| row.cells("")).collect();
        let in_use = |&column: &usize| cells.iter().any(|cells| !cells[column].is_empty());
        (0..Self::HEADINGS.len()).filter(in_use).collect()
    }
}

impl Results {
    /// Every row, without its command.
    pub(crate) fn terminal_table(&self) -> String {
        let mut columns = Row::columns_in_use(&self.rows.iter().collect::<Vec<_>>());
        columns.retain(|&column| column != COMMAND);
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_BORDERS_ONLY)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(TERMINAL_WIDTH)
            .set_header(columns.iter().map(|&column| Row::HEADINGS[column]));
        for cells in self.rows.iter().map(|row| row.cells("\n")) {
            table.add_row(columns.iter().map(|&column| &cells[column]));
        }
        table.trim_fmt()
    }

    /// The rows that `wanted` picks.
    pub(crate) fn markdown_table(&self, wanted: impl Fn(&Row) -> bool) -> String {
        let rows: Vec<_> = self.rows.iter().filter(|row| wanted(row)).collect();
        let columns = Row::columns_in_use(&rows);
        let line = |cells: [String; 7]| {
            let cells: Vec<_> = columns.iter().map(|&column| &*cells[column]).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let head = [Row::HEADINGS, ["---"; 7]].map(|cells| cells.map(String::from));
        let body = rows.iter().map(|row| {
            let mut cells = row.cells("; ").map(|cell| escape_markdown(&cell));
            if !cells[COMMAND].is_empty() {
                cells[COMMAND] = format!("`{}`", cells[COMMAND]);
            }
            cells
        });
        head.into_iter().chain(body).map(line).collect()
    }

    pub(crate) fn markdown_summary(&self) -> String {
        escape_markdown(&self.summary())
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
