//! The backlog workload as an SVG bar chart.

use crate::report::{engine_title, thousands};
use crate::results::Outcome;
use crate::workload::{Contender, Workload, name};

const LINE: usize = 20;
const LONGEST_BAR: f64 = 480.0;

/// One group of bars for each engine, each on its own scale.
pub(crate) fn svg(outcomes: &[Outcome]) -> String {
    let (mut body, mut y) = (String::new(), LINE + 4);
    body += &format!(r#"<text x="12" y="{y}" font-size="15">Rows deleted a second, backlog workload</text>"#);
    for outcome in outcomes.iter().filter(|outcome| outcome.workload == Workload::Backlog) {
        let finished = outcome.contenders.iter().filter(|(who, found)| who.deletes() && !found.is_cut_off());
        let mut bars: Vec<_> =
            finished.filter_map(|(&who, found)| Some((who, outcome.expired as f64 / found.seconds()?))).collect();
        bars.sort_by(|a, b| b.1.total_cmp(&a.1));

        y += LINE * 3 / 2;
        let title = format!("{}, {} rows", engine_title(outcome), thousands(outcome.rows as f64));
        body += &format!("\n<text x=\"12\" y=\"{y}\" font-weight=\"bold\">{title}</text>");
        for &(contender, rate) in &bars {
            y += LINE;
            let (label, colour) = match contender {
                Contender::Product => ("Retention".to_owned(), "#0b5cad"),
                Contender::OneLane => ("Retention, one lane".to_owned(), "#6aa5de"),
                Contender::Unbounded => ("one unbounded delete".to_owned(), "#d5d9de"),
                _ if Contender::LOOPS.contains(&contender) => (name(contender) + " loop", "#8b949e"),
                _ => (name(contender), "#8b949e"),
            };
            let width = LONGEST_BAR * rate / bars[0].1.max(1.0);
            body += &format!(
                r#"
<text x="162" y="{y}" text-anchor="end">{label}</text>
<rect x="170" y="{}" width="{width:.0}" height="15" fill="{colour}"/>
<text x="{:.0}" y="{y}">{}</text>"#,
                y - 12,
                176.0 + width,
                thousands(rate),
            );
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{body}
</svg>
"#,
        y + LINE
    )
}
