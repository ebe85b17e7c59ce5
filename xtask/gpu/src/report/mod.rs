//! `cargo xtask bench --report`: makes the docs' tables and plots from the kept results.

mod browser;
mod cuda;
mod plots;
mod tables;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::bench::results::{Limits, Op, Precision, Results, Row};

const RESULTS: &str = "docs/results/h100.json";
const BROWSER_RESULTS: &str = "docs/results/h100-chromium.json";
const PAGES: [&str; 2] = ["README.md", "docs/performance.md"];
const OPENING: &str = "<!-- table: ";
const CLOSING: &str = "<!-- end -->";

pub fn run() -> Result<()> {
    for (path, text) in generated()? {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

/// Each file that depends on the results, and what it should hold.
fn generated() -> Result<Vec<(PathBuf, String)>> {
    let root = xtask::process::root();
    let (results, in_browser) = (Results::load(&root.join(RESULTS))?, Results::load(&root.join(BROWSER_RESULTS))?);
    let mut files = vec![
        (root.join("docs/images/formats.svg"), plots::formats(&results)?),
        (root.join("docs/images/columns.svg"), plots::columns(&results)?),
    ];
    for path in PAGES.map(|page| root.join(page)) {
        let page = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        files.push((path, with_tables(&page.replace("\r\n", "\n"), &results, &in_browser)?));
    }
    Ok(files)
}

/// Replaces what stands between each pair of marks with the table that the first one names.
fn with_tables(mut page: &str, results: &Results, in_browser: &Results) -> Result<String> {
    let mut filled = String::new();
    while let Some((before, rest)) = page.split_once(OPENING) {
        let (name, rest) = rest.split_once(" -->").context("a table's mark does not end")?;
        (_, page) = rest.split_once(CLOSING).with_context(|| format!("the table {name:?} has no end mark"))?;
        filled += &format!("{before}{OPENING}{name} -->\n{}{CLOSING}", tables::named(name, results, in_browser)?);
    }
    Ok(filled + page)
}

/// Which of the chain's rows a figure is about.
#[derive(Clone, Copy)]
struct Chain {
    n: usize,
    precision: Precision,
    limits: Limits,
    shape: Option<[usize; 2]>,
}

impl Chain {
    const fn of(n: usize) -> Self {
        Self { n, precision: Precision::Fast, limits: Limits::Adapter, shape: None }
    }

    fn rows(self, results: &Results) -> impl Iterator<Item = &Row> {
        let wanted = (Op::Matmul, self.n, self.precision, self.limits, self.shape);
        results.rows.iter().filter(move |row| (row.op, row.n, row.precision, row.limits, row.shape) == wanted)
    }

    fn lookup_table_rows(self, results: &Results) -> Vec<&Row> {
        self.rows(results).filter(|row| row.has_table()).collect()
    }
}

/// The geometric mean of a figure, if every one of `rows` has it.
fn mean(rows: &[&Row], figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
    let values = rows.iter().map(|row| figure(row)).collect::<Option<Vec<_>>>()?;
    (!values.is_empty()).then(|| crate::bench::results::geometric_mean(&values))
}

/// The column counts of the usual chain, in rising order.
fn column_counts(results: &Results) -> Vec<usize> {
    let counts = results.rows.iter().filter(|row| row.op == Op::Matmul && row.shape.is_none()).map(|row| row.n);
    counts.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_docs_show_the_kept_results() {
        for (path, expected) in super::generated().unwrap() {
            let found = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
            assert!(found == expected, "{} is stale: run `cargo xtask bench --report`", path.display());
        }
    }
}
