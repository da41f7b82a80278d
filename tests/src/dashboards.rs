//! The queries of the Grafana dashboards, as Grafana would send them.

use serde_json::Value;

use crate::project_root;

pub struct Panel {
    pub title: String,
    pub is_sql: bool,
    pub query: String,
}

/// Variables are among them, under their labels. `repo` is as Grafana's `percentencode` spells it.
pub fn panels(repo: &str, test: &str) -> Vec<Panel> {
    let expansions = [
        ("${repo:percentencode}", repo),
        ("${test:percentencode}", test),
        ("$__timeFilter(at)", "at >= toDateTime(now() - INTERVAL 30 DAY) AND at <= toDateTime(now() + 60)"),
        ("$__timeInterval(at)", "toStartOfInterval(toDateTime(at), INTERVAL 3600 second)"),
        ("$__rate_interval", "10m"),
    ];
    let mut panels = Vec::new();
    for file in project_root().join("deploy/grafana/dashboards").read_dir().expect("the dashboards") {
        let board: Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).expect("JSON");
        let parts =
            [&board["panels"], &board["templating"]["list"]].map(|list| list.as_array().expect("a list"));
        for part in parts.into_iter().flatten().filter(|part| part["datasource"].is_object()) {
            let text = |paths: &[&str]| {
                paths.iter().find_map(|path| part.pointer(path)?.as_str()).expect("text").to_owned()
            };
            let query = text(&["/targets/0/rawSql", "/targets/0/expr", "/query"]);
            let query = expansions.iter().fold(query, |query, (name, value)| query.replace(name, value));
            assert!(!query.contains('$'), "{query}");
            let is_sql = part["datasource"]["uid"] == "flakeline-clickhouse";
            panels.push(Panel { title: text(&["/title", "/label"]), is_sql, query });
        }
    }
    panels
}
