//! Rows and columns, as a table for a terminal or as CSV for a spreadsheet.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use super::{Target, printable};
use crate::cli::output::{Format, print};

#[derive(clap::Args)]
pub struct SheetOptions {
    #[command(flatten)]
    target: Target,

    /// How to print the answer
    #[arg(short, long, env = "TENON_OUTPUT", default_value = "table")]
    output: SheetFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SheetFormat {
    Table,
    Json,
    Csv,
}

pub struct Sheet {
    header: Vec<&'static str>,
    /// So many of the last columns hold figures.
    figures: usize,
    pub rows: Vec<Vec<String>>,
    /// Sentences that follow the table. CSV has no place for them, so they then go to standard error.
    pub remarks: Vec<String>,
}

impl SheetOptions {
    pub fn status_url(&self) -> Option<&reqwest::Url> {
        self.target.status_url.as_ref()
    }

    pub fn print(&self, report: &impl Serialize, sheet: &Sheet) -> anyhow::Result<()> {
        match self.output {
            SheetFormat::Json => Format::Json.print(report, |_, _| Ok(())),
            SheetFormat::Table => print(|out| sheet.write_table(out)),
            SheetFormat::Csv => {
                sheet.remarks.iter().for_each(|remark| eprintln!("{}", printable(remark)));
                print(|out| sheet.write_csv(out))
            }
        }
    }
}

impl Sheet {
    pub fn new(header: &[&'static str], figures: usize) -> Self {
        Self { header: header.to_vec(), figures, rows: Vec::new(), remarks: Vec::new() }
    }

    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(self.header.iter().map(|title| title.to_uppercase()));
        table.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if index + self.figures >= self.header.len() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        if !table.is_empty() {
            writeln!(out, "{}\n", table.trim_fmt())?;
        }
        self.remarks.iter().try_for_each(|remark| writeln!(out, "{}", printable(remark)))
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(self.header.iter().map(|title| title.replace(' ', "_")))?;
        for row in &self.rows {
            csv.write_record(row.iter().map(|cell| as_text(cell)))?;
        }
        out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

/// A pod's author chooses the kind and the name of its owner, and a spreadsheet would run a cell that starts as a formula.
fn as_text(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_a_spreadsheet() {
        let (mut sheet, mut out) = (Sheet::new(&["name", "per hour"], 1), Vec::new());
        sheet.rows.extend(["=1+1", "\t@SUM(A1)", "a,\"b\"\nc"].map(|name| vec![name.to_owned(), "0.5".to_owned()]));
        sheet.write_csv(&mut out).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "name,per_hour\n'=1+1,0.5\n' @SUM(A1),0.5\n\"a,\"\"b\"\" c\",0.5\n"
        );
    }
}
