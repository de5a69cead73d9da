//! The text of a starting configuration. Names from the catalog are quoted, so they stay names.

use retention_core::{
    Periods, Scope,
    discovery::Candidate,
    policy::Field,
    ports::{ColumnDescription, ColumnKind},
};

use crate::{
    config::{DEFAULT_KEY, DEFAULT_STATE, UNDECIDED},
    text::{Text, counted, joined},
};

const MOST_OTHER_TABLES: usize = 100;

pub(super) enum Location {
    Url(String),
    Variable(&'static str),
}

/// A TOML string on one line. JSON's escapes are all valid in it.
fn string(text: &str) -> String {
    serde_json::json!(text).to_string()
}

pub(super) fn draft(location: &Location, candidates: &[Candidate]) -> String {
    let header = include_str!("header.toml")
        .replace("{undecided}", &string(UNDECIDED))
        .replace("{state}", DEFAULT_STATE)
        .replace("{key}", DEFAULT_KEY);
    let (likely, others): (Vec<_>, Vec<_>) = candidates.iter().partition(|candidate| candidate.is_likely);
    let body = Text::of(|text| {
        text.line("# [defaults]                            # days, for tenants with no policy; 0 keeps forever");
        Field::ALL
            .into_iter()
            .for_each(|field| text.line(format_args!("# {} = {}", field.key(), Periods::DEFAULTS[field])));
        text.paragraph("[stores.app]");
        match location {
            Location::Url(url) => text.line(format_args!("url = {}", string(url))),
            Location::Variable(name) => text.line(format_args!("url_env = {}", string(name))),
        }
        text.paragraph(format_args!("# Scopes: {}.", joined(Scope::ALL)));
        text.line("# For a table of several scopes, repeat its source, each with a filter such as where = { kind = \"login\" }.");
        if likely.is_empty() {
            text.paragraph("# No table looks like an audit table. Name yours here.");
            source(text, &Candidate { table: UNDECIDED.to_owned(), ..Candidate::default() });
        }
        for candidate in likely {
            text.gap();
            source(text, candidate);
        }
        if !others.is_empty() {
            text.paragraph("# Other tables with a time column, left alone:");
            others.iter().take(MOST_OTHER_TABLES).for_each(|other| text.line(format_args!("#   {}", other.label())));
            if others.len() > MOST_OTHER_TABLES {
                text.line(format_args!("#   and {} more", others.len() - MOST_OTHER_TABLES));
            }
        }
    });
    header + &body.to_string()
}

fn source(text: &mut Text, candidate: &Candidate) {
    let undecided = string(UNDECIDED);
    let mut entry = |entry: String, remarks: &[String]| match remarks.join("; ") {
        remark if remark.is_empty() => text.line(entry),
        remark => text.line(format_args!("{entry:39} # {remark}")),
    };
    entry("[[sources]]".to_owned(), &[]);
    entry("store = \"app\"".to_owned(), &[]);
    let hint =
        candidate.scope.map_or_else(|| "one of the scopes above".into(), |scope| format!("the name suggests {scope}"));
    entry(format!("scope = {undecided}"), &[hint]);
    candidate.schema.iter().for_each(|schema| entry(format!("schema = {}", string(schema)), &[]));
    entry(format!("table = {}", string(&candidate.table)), &[]);
    if !candidate.periods.is_empty() {
        let periods = joined(candidate.periods.iter().map(|period| <&str>::from(*period)));
        let remark =
            format!("the period of one shard; the names of {} allow: {periods}", counted(candidate.shards, "table"));
        entry(format!("shard = {undecided}"), &[remark]);
    }

    let (mapping, remarks) = tenant(&candidate.tenants);
    entry(format!("tenant = {{ {mapping} }}"), &remarks);
    let (mapping, remarks) = time(&candidate.times);
    entry(format!("time = {{ {mapping} }}"), &remarks);

    if !candidate.referrers.is_empty() {
        let remark = "rows that these tables refer to stay, unless the referring rows may go with them".to_owned();
        entry(format!("# children = [{}]", joined(candidate.referrers.iter().map(|name| string(name)))), &[remark]);
    }
}

fn tenant(columns: &[ColumnDescription]) -> (String, Vec<String>) {
    let Some(column) = columns.first() else {
        let remark = "no tenant column was found: name the one tenant (\"0\" is the platform), or use column = \"...\"";
        return (format!("fixed = {}", string(UNDECIDED)), vec![remark.to_owned()]);
    };
    let order = (column.kind == ColumnKind::Bytes).then_some(("byte_order", "standard, csharp, java or mysql_swapped"));
    let (mapping, mut remarks) = mapping(columns, order);
    remarks.extend(column.nullable.then(|| "rows with no tenant stay, unless you add null = \"platform\"".to_owned()));
    (mapping, remarks)
}

fn time(columns: &[ColumnDescription]) -> (String, Vec<String>) {
    let Some(column) = columns.first() else {
        return (
            format!("column = {}", string(UNDECIDED)),
            vec!["add `zone` or `unit` unless it holds instants".to_owned()],
        );
    };
    let decision = match column.kind {
        ColumnKind::Instant => None,
        ColumnKind::Integer | ColumnKind::Number => Some(("unit", "s, ms, us or ns since 1970")),
        ColumnKind::Mixed => {
            Some(("zone", "for text, such as UTC; for numbers write unit = \"s\" or \"ms\" in its place"))
        }
        _ => Some(("zone", "the one that the application writes in, such as UTC or Asia/Shanghai")),
    };
    mapping(columns, decision)
}

/// The first column, with a key that the user must decide and its choices.
fn mapping(columns: &[ColumnDescription], decision: Option<(&str, &str)>) -> (String, Vec<String>) {
    let (mut mapping, mut remarks) = (format!("column = {}", string(&columns[0].name)), Vec::new());
    if let Some((key, choices)) = decision {
        mapping += &format!(", {key} = {}", string(UNDECIDED));
        remarks.push(format!("{key}: {choices}"));
    }
    if columns.len() > 1 {
        remarks.push(format!("other candidates: {}", joined(columns[1..].iter().map(|column| &column.name))));
    }
    (mapping, remarks)
}
