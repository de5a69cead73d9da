//! Markdown tables of goals and figures.

use std::collections::{BTreeMap, BTreeSet};

use crate::results::{Measurement, Outcome, Trial};
use crate::workload::{Contender, Engine, Workload, name};

const MEGABYTE: f64 = 1e6;

pub(crate) fn engine_title(outcome: &Outcome) -> String {
    let title = match outcome.engine {
        Engine::Postgres | Engine::Partman => "PostgreSQL",
        Engine::Mysql => "MySQL",
        Engine::Sqlite => "SQLite",
        Engine::Mongodb => "MongoDB",
    };
    format!("{title} {}", outcome.version.split(' ').next().unwrap_or_default())
}

pub(crate) fn thousands(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

fn line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

/// Nothing, if there are no rows.
fn table(title: &str, header: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    let body: String = rows.map(|row| line(&row)).collect();
    let rule = "|---".repeat(header.split('|').count());
    if body.is_empty() { body } else { format!("### {title}\n\n| {header} |\n{rule}|\n{body}\n") }
}

fn p99(measurement: &Measurement) -> Option<f64> {
    measurement.median(|trial| Some(trial.inserts.as_ref()?.p99_seconds))
}

fn failed_inserts(measurement: &Measurement) -> u64 {
    measurement.trials.iter().filter_map(|trial| Some(trial.inserts.as_ref()?.failed)).sum()
}

fn peak_megabytes(measurement: &Measurement) -> Option<f64> {
    measurement.values(|trial| Some(trial.peak_bytes? as f64 / MEGABYTE)).pop()
}

fn fastest<'a>(outcome: &'a Outcome, among: &[Contender]) -> Option<(Contender, &'a Measurement, f64)> {
    let timed = among.iter().filter_map(|&contender| {
        let measurement = outcome.contenders.get(&contender)?;
        Some((contender, measurement, measurement.seconds()?))
    });
    timed.min_by(|a, b| (a.1.is_cut_off().cmp(&b.1.is_cut_off())).then(a.2.total_cmp(&b.2)))
}

fn case_cells(outcome: &Outcome) -> Vec<String> {
    vec![name(outcome.workload), engine_title(outcome)]
}

fn goal_rows(outcome: &Outcome, outcomes: &[Outcome]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |measure: String, goal: String, reached: String, verdict: &str| {
        rows.push([case_cells(outcome), vec![measure, goal, reached, verdict.to_owned()]].concat());
    };
    let verdict = |met| if met { "met" } else { "**missed**" };

    for (&contender, _) in outcome.contenders.iter().filter(|(_, measurement)| measurement.error.is_some()) {
        add(name(contender), "right rows".to_owned(), "an error".to_owned(), "**failed**");
    }
    for goal in outcome.workload.goals(outcome.engine) {
        let (Some((.., ours)), Some((peer, measurement, theirs))) =
            (fastest(outcome, &[goal.subject]), fastest(outcome, goal.peers))
        else {
            continue;
        };
        let (met, cut_off) = (theirs / ours >= goal.times, measurement.is_cut_off());
        add(
            format!("speed of {} against {}", name(goal.subject), name(peer)),
            format!("{}x", goal.times),
            format!("{}{:.2}x", if cut_off { "over " } else { "" }, theirs / ours),
            if cut_off && !met { "unknown" } else { verdict(met) },
        );
    }

    let Some((_, product, seconds)) = fastest(outcome, &[Contender::Product]) else { return rows };
    for (&peer, measurement) in outcome.contenders.iter().filter(|(peer, _)| Contender::LOOPS.contains(peer)) {
        let Some(ratio) = p99(product).zip(p99(measurement)).map(|(ours, theirs)| ours / theirs) else { continue };
        let failed = failed_inserts(product);
        let (measure, reached) =
            (format!("p99 of inserts against {}", name(peer)), format!("{ratio:.2}x, {failed} failed"));
        add(measure, "at most 1.5x".to_owned(), reached, verdict(ratio <= 1.5 && failed == 0));
    }
    if outcome.workload == Workload::Cap
        && let Some(peak) = peak_megabytes(product)
    {
        let measure = format!("memory for {} rows", thousands(outcome.expired as f64));
        add(measure, "under 128 MB".to_owned(), format!("{peak:.0} MB"), verdict(peak < 128.0));
    }
    let lean = (Workload::NightlyLean, outcome.engine, outcome.expired);
    if outcome.workload == Workload::NightlyPadded
        && let Some(lean) = outcomes.iter().find(|other| (other.workload, other.engine, other.expired) == lean)
        && let Some((.., lean)) = fastest(lean, &[Contender::Product])
    {
        let reached = format!("{:.2}x", seconds / lean);
        add("time against nightly-lean".to_owned(), "under 1.5x".to_owned(), reached, verdict(seconds / lean < 1.5));
    }
    rows
}

fn figure_row(outcome: &Outcome, contender: Contender, measurement: &Measurement) -> Option<Vec<String>> {
    let (seconds, times) = (measurement.seconds()?, measurement.values(|trial| Some(trial.seconds)));
    let cell = |value: Option<f64>, digits| value.map(|value| format!("{value:.digits$}")).unwrap_or_default();
    let ours = fastest(outcome, &[if contender.deletes() { Contender::Product } else { Contender::Preview }]);
    let finished = !measurement.is_cut_off();
    let wal = |trial: &Trial| Some(trial.wal_bytes.filter(|_| finished && contender.deletes())? as f64 / MEGABYTE);
    let cells = vec![
        format!("{} of {}", thousands(outcome.expired as f64), thousands(outcome.rows as f64)),
        name(contender),
        if finished { format!("{seconds:.3}") } else { format!("cut off at {:.1}", times.last()?) },
        if times.len() > 1 {
            format!("{:.3} to {:.3} ({})", times[0], times.last()?, times.len())
        } else {
            "(1)".into()
        },
        if finished { thousands(outcome.expired as f64 / seconds) } else { String::new() },
        cell(ours.filter(|_| finished).map(|(.., ours)| seconds / ours), 2),
        cell(peak_megabytes(measurement), 0),
        cell(measurement.median(wal), 0),
    ];
    Some([case_cells(outcome), cells].concat())
}

fn insert_row(outcome: &Outcome, contender: Contender, measurement: &Measurement) -> Option<Vec<String>> {
    let longest = measurement.values(|trial| Some(trial.inserts.as_ref()?.max_seconds)).pop()?;
    Some(vec![
        engine_title(outcome),
        name(contender),
        thousands(measurement.median(|trial| Some(trial.inserts.as_ref()?.count as f64))?),
        format!("{:.1}", p99(measurement)? * 1000.0),
        format!("{:.1}", longest * 1000.0),
        failed_inserts(measurement).to_string(),
    ])
}

/// The product's speed against the fastest loop, in bold where it loses, and its time.
fn variant_cell(outcome: &Outcome) -> Option<String> {
    let (.., ours) = fastest(outcome, &[Contender::Product])?;
    let ratio = fastest(outcome, Contender::LOOPS).map(|(_, measurement, theirs)| match theirs / ours {
        ratio if measurement.is_cut_off() => format!("over {ratio:.2}x, "),
        ratio if ratio < 1.0 => format!("**{ratio:.2}x**, "),
        ratio => format!("{ratio:.2}x, "),
    });
    Some(format!("{}{ours:.2} s", ratio.unwrap_or_default()))
}

fn variants(outcomes: &[Outcome]) -> String {
    let variants = || outcomes.iter().filter(|outcome| outcome.workload.is_variant());
    let engines: BTreeMap<_, _> = variants().map(|outcome| (outcome.engine, engine_title(outcome))).collect();
    let row = |workload: Workload| {
        let cell = |engine: &Engine| variants().find(|found| (found.workload, found.engine) == (workload, *engine));
        let cells = engines.keys().map(|engine| cell(engine).and_then(variant_cell).unwrap_or_default());
        [name(workload)].into_iter().chain(cells).collect()
    };
    let header = format!("Variant | {}", Vec::from_iter(engines.values().cloned()).join(" | "));
    let workloads: BTreeSet<_> = variants().map(|outcome| outcome.workload).collect();
    table("Variants: speed against the fastest loop, and time", &header, workloads.into_iter().map(row))
}

pub(crate) fn markdown(outcomes: &[Outcome]) -> String {
    let measurements = || {
        outcomes.iter().flat_map(|outcome| outcome.contenders.iter().map(move |(&who, found)| (outcome, who, found)))
    };
    let machines: BTreeSet<_> = outcomes.iter().map(|outcome| outcome.machine.as_str()).collect();
    let mut text = format!("Measured on {}.\n\n", Vec::from_iter(machines).join("; "));
    let goals = outcomes.iter().flat_map(|outcome| goal_rows(outcome, outcomes));
    text += &table("Goals", "Workload | Engine | Measure | Goal | Reached | Verdict", goals);
    for (suite, title) in [("headline", "Headline"), ("extras", "Other cases"), ("cap", "Cap")] {
        let header = "Workload | Engine | Expired rows | Contender | Median s | Range (trials) | Rows/s \
                      | Time / product's | Peak MB | WAL MB";
        let chosen = measurements().filter(|(outcome, ..)| outcome.workload.suite() == suite);
        text += &table(title, header, chosen.filter_map(|(outcome, who, found)| figure_row(outcome, who, found)));
    }
    text += &variants(outcomes);
    let inserts = measurements().filter_map(|(outcome, who, found)| insert_row(outcome, who, found));
    text + &table(
        "A host's inserts during a purge",
        "Engine | Contender | Inserts | p99 ms | Longest ms | Failed",
        inserts,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog_report(trials: &[(Contender, f64, bool)]) -> String {
        let measurement = |seconds, cut_off| Measurement {
            trials: vec![Trial { seconds, cut_off, ..Trial::default() }],
            error: None,
        };
        markdown(&[Outcome {
            workload: Workload::Backlog,
            engine: Engine::Postgres,
            version: "18".to_owned(),
            machine: String::new(),
            seed: 1,
            rows: 2000,
            expired: 1000,
            contenders: trials.iter().map(|&(who, seconds, cut_off)| (who, measurement(seconds, cut_off))).collect(),
        }])
    }

    #[test]
    fn a_missed_goal_is_reported_as_missed() {
        use Contender::*;
        let text = backlog_report(&[(Product, 1.0, false), (Keyset, 1.9, false), (Original, 6.0, false)]);
        assert!(text.contains("against keyset | 2x | 1.90x | **missed** |"), "{text}");
        assert!(text.contains("against original | 6x | 6.00x | met |"), "{text}");
    }

    #[test]
    fn a_peer_that_was_cut_off_gives_only_a_lower_bound() {
        let text = backlog_report(&[(Contender::Product, 1.0, false), (Contender::Original, 3.0, true)]);
        assert!(text.contains("| 6x | over 3.00x | unknown |"), "{text}");
    }
}
