//! Results for readers: one page that stands alone, or a table for the docs.

mod page;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::frame::{Results, write};

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// The page to write
    #[arg(long, value_name = "FILE", required_unless_present = "plots")]
    out: Option<PathBuf>,
    /// Show what --json saved in these files, and run nothing
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub from: Vec<PathBuf>,
    /// Save each plot as an SVG file in this directory
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
}

impl Settings {
    pub fn save(&self, results: &Results) -> Result<()> {
        if let Some(path) = &self.out {
            write(path, &page::render(results))?;
        }
        if let Some(dir) = &self.plots {
            fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
            for plot in &results.plots {
                write(&dir.join(file_name(plot.title())), &plot.svg())?;
            }
        }
        Ok(())
    }
}

fn file_name(title: &str) -> String {
    let words = title.split(|character: char| !character.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase() + ".svg"
}

#[derive(Debug, clap::Args)]
pub struct Table {
    /// What --json saved. A later file's case replaces an earlier one's
    #[arg(value_name = "FILE", required = true)]
    pub from: Vec<PathBuf>,
    /// Add a table of the figures that have no goal
    #[arg(long)]
    all: bool,
}

impl Table {
    pub fn print(&self, results: &Results) -> Result<()> {
        write!(
            io::stdout(),
            "{}\n\n{}",
            results.markdown_summary(),
            results.markdown_table(|row| row.met().is_some())
        )?;
        if self.all {
            let unjudged = results.markdown_table(|row| row.met().is_none());
            write!(io::stdout(), "\n{unjudged}")?;
        }
        Ok(())
    }
}
