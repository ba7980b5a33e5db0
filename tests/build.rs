//! Turns the README and every page of `docs/` into a doc comment, so that their samples are doctests.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../docs");
    let docs = fs::read_dir("../docs")?.map(|entry| Ok(entry?.path()));
    let mut pages = docs.collect::<std::io::Result<Vec<_>>>()?;
    pages.retain(|page| page.extension() == Some("md".as_ref()));
    pages.push("../README.md".into());

    let mut modules = String::new();
    for page in pages {
        let name = page.file_stem().unwrap_or_default().to_string_lossy();
        let name = name.to_lowercase().replace('-', "_");
        let path = fs::canonicalize(page)?;
        writeln!(modules, "#[doc = include_str!({path:?})] mod {name} {{}}")?;
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("pages.rs"),
        modules,
    )?)
}
