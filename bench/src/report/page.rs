//! The report's HTML. maud escapes all text, and plotters the text within the plots.

use maud::{DOCTYPE, Html, html};

use crate::frame::{Results, Row};

/// The docs' own words on the method, so that the two cannot drift apart.
const DOCS: &str = include_str!("../../../docs/benchmarks.md");

const BENCH: &str = "cargo run --release -p tourbillon-bench --features peers --";

pub fn render(results: &Results) -> String {
    let runs = runs(results);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Tourbillon benchmarks" }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            }
            body {
                h1 { "Tourbillon benchmarks" }
                p { (results.summary()) }
                nav {
                    a href="#lag" { "Extra lag" }
                    @for (number, (run, _)) in runs.iter().enumerate() {
                        a href={ "#run-" (number) } { (heading(run)) }
                    }
                    a href="#method" { "Method" }
                }
                h2 #lag { "Extra lag" }
                p { "Extra lag is the time from a record's deadline to its delivery. Lower is better." }
                div.plots {
                    @for plot in &results.plots {
                        figure role="img" aria-label=(plot.title()) { (Html::from_already_escaped(plot.svg())) }
                    }
                }
                @for (number, (run, rows)) in runs.iter().enumerate() {
                    h2 id={ "run-" (number) } { (heading(run)) }
                    (table(rows))
                }
                h2 #method { "Method" }
                p { "To measure a row again, put its command after " code { (BENCH) } }
                ul { @for point in method() { li { (with_code(&point)) } } }
            }
        }
    };
    page.into_string()
}

/// Each run's rows, in the order they were measured.
fn runs(results: &Results) -> Vec<(&str, Vec<&Row>)> {
    let mut runs: Vec<(&str, Vec<&Row>)> = Vec::new();
    for row in &results.rows {
        match runs.iter_mut().find(|(run, _)| *run == row.run) {
            Some((_, rows)) => rows.push(row),
            None => runs.push((&row.run, vec![row])),
        }
    }
    runs
}

fn heading(run: &str) -> &str {
    match run {
        "" => "The default run",
        "peers" => "Against the peers",
        "wide" => "Every interface",
        "kafka" => "Consumer and producer",
        "relay" => "Relay",
        "soak" => "Soak",
        other => other,
    }
}

fn table(rows: &[&Row]) -> Html {
    let columns = Row::columns_in_use(rows);
    html! {
        div.scrolls {
            table {
                thead { tr { @for &column in &columns { th { (Row::HEADINGS[column]) } } } }
                tbody {
                    @for row in rows {
                        @let cells = row.cells("\n");
                        tr.missed[row.met() == Some(false)] {
                            @for &column in &columns {
                                @let class = Row::HEADINGS[column].to_lowercase();
                                td class=(class) {
                                    @if class == "peers" { (peers(row)) } @else { (cells[column]) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// One line for each, so that their figures line up.
fn peers(row: &Row) -> Html {
    html! {
        @for (name, figure) in row.against_text() {
            div { span { (name) } " " span { (figure) } }
        }
        @for (name, figure) in row.beside_text() {
            div.beside { span { (name) } " " span { "(" (figure) ")" } }
        }
    }
}

/// The bullets under the docs' heading "Method".
fn method() -> impl Iterator<Item = String> {
    let section = DOCS
        .split("\n## ")
        .find(|section| section.starts_with("Method"));
    let bullets = section.unwrap_or_default().split("\n- ").skip(1);
    bullets.map(str::to_owned)
}

/// Markdown's backticks as `<code>`.
fn with_code(text: &str) -> Html {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Lags, Plot, Unit};

    #[test]
    fn saved_text_stays_text() {
        let markup = "\"><script>alert(1)</script>";
        let mut row = Row::new(markup, Unit::Count, 1.0).against(markup, 2.0);
        (row.run, row.case) = (markup.into(), markup.into());
        let results = Results {
            rows: vec![row],
            plots: vec![Plot::percentiles(markup, [(markup, Lags::new())])],
            ..Results::default()
        };
        for text in [render(&results), results.markdown_table(|_| true)] {
            assert!(text.contains("alert(1)") && !text.contains("<script>"));
        }
    }

    #[test]
    fn the_docs_give_the_method() {
        assert!(method().any(|point| point.contains("open-loop")));
    }
}
