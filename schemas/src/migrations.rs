//! The SQL files of `clickhouse/`, in the order that they are applied.

pub const MIGRATIONS: &[Migration] = include!(concat!(env!("OUT_DIR"), "/migrations.rs"));

#[derive(Clone, Copy, Debug)]
pub struct Migration {
    pub version: u32,
    pub name: &'static str,
    pub sql: &'static str,
}

impl Migration {
    /// One for each request, since ClickHouse's HTTP interface takes no more.
    pub fn statements(&self) -> Vec<String> {
        let lines = self.sql.lines().map(str::trim_end).filter(|line| !line.trim_start().starts_with("--"));
        let code: String = lines.flat_map(|line| [line, "\n"]).collect();
        code.split(";\n").map(str::trim).filter(|sql| !sql.is_empty()).map(str::to_owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_migrations_share_a_number() {
        for pair in MIGRATIONS.windows(2) {
            assert!(pair[0].version < pair[1].version, "{} and {}", pair[0].name, pair[1].name);
        }
    }

    #[test]
    fn only_a_semicolon_that_ends_a_line_of_code_ends_a_statement() {
        let sql = "-- one;\r\nSELECT ';' \r\nFROM a; \r\n\r\nSELECT 2;\n-- the end\n";
        let statements = Migration { version: 1, name: "x", sql }.statements();
        assert_eq!(statements, ["SELECT ';'\nFROM a", "SELECT 2"]);
    }
}
