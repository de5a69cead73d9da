//! Suggests sources from a database's catalog, for a first configuration.
//!
//! It goes by names and types alone, so all that it returns is a suggestion. A scope, zone, unit or shard period that
//! is wrong deletes the wrong rows: have a person decide those.

use std::collections::BTreeMap;

use crate::{
    Scope,
    ports::{ColumnDescription, ColumnKind, TableDescription},
    source::{STATE_TABLES, Shard},
};

/// A table, or a family of date shards, that has a time column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate {
    /// Its schema, unless that is the connection's own.
    pub schema: Option<String>,
    /// Its name, or the template of its shards.
    pub table: String,
    /// Whether its name is that of an audit table.
    pub is_likely: bool,
    /// The scope that its name suggests.
    pub scope: Option<Scope>,
    /// How many shards fit the template; 0 for a plain table.
    pub shards: u64,
    /// The shard periods that all their names allow.
    pub periods: Vec<Shard>,
    /// The columns that may hold the tenant, the likeliest first.
    pub tenants: Vec<ColumnDescription>,
    /// The columns that may hold the time, the likeliest first.
    pub times: Vec<ColumnDescription>,
    /// The tables that refer to it through a foreign key.
    pub referrers: Vec<String>,
}

impl Candidate {
    /// Its name with its schema.
    pub fn label(&self) -> String {
        self.schema.as_ref().map_or_else(|| self.table.clone(), |schema| format!("{schema}.{}", self.table))
    }
}

/// Parts of a name, without case or separators. Within each list, an earlier part wins.
const AUDIT: [&str; 8] = ["audit", "log", "event", "history", "trail", "activit", "entitychange", "propertychange"];
const NOT_AUDIT: [&str; 12] = [
    "catalog",
    "blog",
    "dialog",
    "backlog",
    "logo",
    "logic",
    "logistic",
    "logy",
    "logies",
    "login",
    "migration",
    "databasechangelog",
];
const SCOPES: [(&str, Scope); 14] = [
    ("external", Scope::ExternalRequest),
    ("communication", Scope::Communication),
    ("published", Scope::Communication),
    ("received", Scope::Communication),
    ("job", Scope::Communication),
    ("change", Scope::EntityChange),
    ("security", Scope::Security),
    ("login", Scope::Security),
    ("exception", Scope::Exception),
    ("error", Scope::Exception),
    ("activit", Scope::Activity),
    ("request", Scope::HttpRequest),
    ("http", Scope::HttpRequest),
    ("access", Scope::HttpRequest),
];
const TENANTS: [&str; 8] =
    ["tenant", "realm", "organization", "organisation", "org", "workspace", "company", "account"];
const TIMES: [&str; 10] =
    ["occurred", "eventtime", "execution", "changetime", "creat", "timestamp", "added", "logged", "inserted", "start"];
/// Words that mark a column of text or numbers as a time.
const TIME_WORDS: [&str; 10] = ["time", "timestamp", "date", "datetime", "at", "on", "ts", "utc", "created", "added"];

/// Every table or shard family that has a time column, in the order of their names.
pub fn discover(tables: &[TableDescription]) -> Vec<Candidate> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for table in tables.iter().filter(|table| !STATE_TABLES.contains(&table.name.as_str())) {
        let is_shard = |template: &String| !periods(template, &[table]).is_empty();
        let name = template(&table.name).filter(is_shard).unwrap_or_else(|| table.name.clone());
        families.entry((table.schema.clone(), name)).or_default().push(table);
    }
    let candidates = families.into_iter().map(|((schema, name), members)| candidate(schema, name, &members));
    candidates.filter(|candidate| !candidate.times.is_empty()).collect()
}

fn candidate(schema: Option<String>, table: String, members: &[&TableDescription]) -> Candidate {
    // An empty collection shows no fields.
    let fullest = members.iter().max_by_key(|member| member.columns.len()).expect("a family has a member");
    let periods = if fullest.name == table { Vec::new() } else { periods(&table, members) };
    let folded = words(&table).concat();
    let mut referrers: Vec<_> = members.iter().flat_map(|member| member.referrers.clone()).collect();
    referrers.sort();
    referrers.dedup();
    Candidate {
        is_likely: is_audit_name(schema.as_deref().unwrap_or_default(), &table),
        scope: SCOPES.iter().find(|(part, _)| folded.contains(part)).map(|(_, scope)| *scope),
        shards: if periods.is_empty() { 0 } else { members.len() as u64 },
        tenants: ranked(&fullest.columns, tenant_rank),
        times: ranked(&fullest.columns, time_rank),
        schema,
        table,
        periods,
        referrers,
    }
}

fn is_audit_name(schema: &str, table: &str) -> bool {
    let words = words(&format!("{schema}.{table}"));
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    // PostgreSQL lower-cases names, and then `SysAuditLog` is one word.
    let telling = words.iter().map(|word| NOT_AUDIT.iter().fold(word.clone(), |word, part| word.replace(part, "")));
    let telling: String = telling.collect();
    let is_cap = has(&["cap"]) && has(&["published", "received"]);
    let is_copy_or_tooling = has(&["bak", "backup", "old", "tmp", "copy", "migrations", "flyway"]);
    (is_cap || AUDIT.iter().any(|part| telling.contains(part))) && !is_copy_or_tooling
}

/// The lower-case words of a name in any style.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

fn ranked(columns: &[ColumnDescription], rank: fn(&ColumnDescription) -> Option<usize>) -> Vec<ColumnDescription> {
    let mut fitting: Vec<_> = columns.iter().filter(|column| rank(column).is_some()).cloned().collect();
    fitting.sort_by_key(rank);
    fitting
}

fn tenant_rank(column: &ColumnDescription) -> Option<usize> {
    use ColumnKind::*;
    let own_name = words(column.name.rsplit('.').next()?).concat();
    let whole_name = words(&column.name).concat();
    let names =
        |owner: &&str| [&own_name, &whole_name].iter().any(|name| matches!(name.strip_prefix(owner), Some("" | "id")));
    TENANTS.iter().position(names).filter(|_| matches!(column.kind, Integer | Number | Text | Uuid | Bytes | Mixed))
}

fn time_rank(column: &ColumnDescription) -> Option<usize> {
    use ColumnKind::*;
    let words = words(&column.name);
    let (last, folded) = (words.last()?, words.concat());
    let is_named_so = TIME_WORDS.contains(&last.as_str()) || last.ends_with("time");
    let is_duration = ["elapsed", "duration", "response"].iter().any(|part| folded.contains(part));
    let by_name = TIMES.iter().position(|part| folded.contains(part)).unwrap_or(TIMES.len());
    match column.kind {
        Instant | Local | Date => Some(by_name),
        // `ExecutionTime` as a number is more often a duration than a moment.
        Integer | Number if folded.contains("execution") => None,
        Integer | Number | Text | Mixed if is_named_so && !is_duration => Some(by_name),
        _ => None,
    }
}

/// Replaces the first date in a name by placeholders: `20240801`, `202408`, `2024`, `2024_08_01` or `y2024m08`.
fn template(name: &str) -> Option<String> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let is_date = |&(at, _): &(usize, char)| {
        let rest = &name[at..];
        matches!(digits(rest), 4 | 6 | 8)
            && (rest.starts_with("19") || rest.starts_with("20"))
            && !name[..at].ends_with(|c: char| c.is_ascii_digit())
    };
    let (start, _) = name.char_indices().find(is_date)?;
    let (mut template, mut rest) = (format!("{}{{year}}", &name[..start]), &name[start + 4..]);
    for placeholder in ["{month}", "{day}"] {
        let field = rest.strip_prefix(['_', '-', '.', 'm', 'd']).unwrap_or(rest);
        if !matches!(digits(field), 2 | 4) {
            break;
        }
        template = template + &rest[..rest.len() - field.len()] + placeholder;
        rest = &field[2..];
    }
    Some(template + rest)
}

fn periods(template: &str, members: &[&TableDescription]) -> Vec<Shard> {
    use Shard::*;
    let finest = [("{day}", 0), ("{month}", 2)].into_iter().find(|(placeholder, _)| template.contains(placeholder));
    let spelt = &[Day, Week, Month, Quarter, HalfYear, Year][finest.map_or(5, |(_, first)| first)..];
    let fits = |shard: &Shard| {
        let starts: Option<Vec<_>> = members.iter().map(|member| shard.period(template, &member.name, None)).collect();
        let whole_weeks = |pair: &[crate::source::Period]| (pair[1].start - pair[0].start).num_days() % 7 == 0;
        starts.is_some_and(|starts| *shard != Week || starts.windows(2).all(whole_weeks))
    };
    spelt.iter().copied().filter(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::{ColumnKind::*, *};

    fn table(name: &str, columns: &[(&str, ColumnKind)]) -> TableDescription {
        let column = |&(name, kind): &(&str, _)| ColumnDescription { name: name.to_owned(), kind, nullable: false };
        let columns = columns.iter().map(column).collect();
        TableDescription { schema: None, name: name.to_owned(), columns, referrers: Vec::new() }
    }

    fn named(names: &[&str]) -> Vec<Candidate> {
        discover(&names.iter().map(|name| table(name, &[("at", Instant)])).collect::<Vec<_>>())
    }

    #[test]
    fn audit_tables_are_told_from_business_tables() {
        let audit = [
            "AbpAuditLogs",
            "AbpEntityChanges",
            "AbpSecurityLogs",
            "ADMIN_EVENT_ENTITY",
            "auditlog_logentry",
            "cap.published",
            "login_log",
            "sysspeciallog",
        ];
        let others = ["blog_posts", "catalog", "orders", "AbpUserLogins", "audit_bak", "flyway_schema_history"];
        assert!(named(&audit).iter().all(|candidate| candidate.is_likely));
        assert_eq!(named(&others).iter().map(|candidate| candidate.is_likely).collect::<Vec<_>>(), [false; 6]);
        assert_eq!(named(&["retention_ledger"]), []);
    }

    #[test]
    fn shards_become_one_family_with_the_periods_that_their_names_allow() {
        let found =
            named(&["log_20240101", "log_20240701", "log_20251340", "req_y2024m02", "t_2024_08_12", "t_2024_08_13"]);
        let found: Vec<_> =
            found.iter().map(|family| (family.table.as_str(), family.shards, &family.periods[..])).collect();
        use Shard::*;
        assert_eq!(
            found,
            [
                ("log_20251340", 0, &[][..]),
                ("log_{year}{month}{day}", 2, &[Day, Week, Month, Quarter, HalfYear]),
                ("req_y{year}m{month}", 1, &[Month]),
                ("t_{year}_{month}_{day}", 2, &[Day]),
            ]
        );
    }

    #[test]
    fn the_likeliest_columns_come_first() {
        let columns = [
            ("UpdatedAt", Local),
            ("account_id", Integer),
            ("ElapsedTime", Integer),
            ("TenantName", Text),
            ("TenantId", Uuid),
            ("event_time", Integer),
        ];
        let found = discover(&[table("events", &columns), table("timeless_log", &[("id", Integer)])]);
        let names =
            |columns: &[ColumnDescription]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        assert_eq!(found.len(), 1);
        assert_eq!(names(&found[0].tenants), ["TenantId", "account_id"]);
        assert_eq!(names(&found[0].times), ["event_time", "UpdatedAt"]);
    }
}
