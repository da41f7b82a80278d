//! Aligned columns.

use super::{Screen, printable};

pub struct Table<const COLUMNS: usize>(Vec<[String; COLUMNS]>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Table(vec![headings.map(str::to_uppercase)])
    }

    pub fn row(&mut self, cells: [String; COLUMNS]) {
        self.0.push(cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { printable(&cell) }));
    }

    /// The last column is not padded, so the longest text belongs there.
    pub fn write(&self, screen: &mut Screen) {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| if column + 1 < COLUMNS { width(column).min(60) } else { 0 });
        for row in &self.0 {
            screen.line(
                row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>(),
            );
        }
    }
}
