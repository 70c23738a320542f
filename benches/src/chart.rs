//! The main table as bars, one panel for each server.

use std::fmt::{self, Write};

use crate::table::{Comparison, whole};

const LABELS: f64 = 170.0;
const PANELS: f64 = 690.0;
/// Room for the figure after the longest bar.
const FIGURE: f64 = 56.0;
const TOP: f64 = 62.0;
const ROW: f64 = 22.0;

// The picture has no background, so each colour is a middle tone that stands out from white and from black.
const INK: &str = "#7a838d";
const OURS: &str = "#2f81f7";
const OTHERS: &str = "#8c959f";

pub fn draw(costs: &Comparison) -> Result<String, fmt::Error> {
    let rows = costs.labels();
    let figures = costs.columns.iter().flat_map(|(_, table)| &table.rows);
    let longest = figures.map(|row| row.figure).fold(0.0, f64::max);
    let panel = PANELS / costs.columns.len() as f64;
    let (width, height) = (LABELS + PANELS, TOP + ROW * rows.len() as f64);
    let title = "Server CPU per decision, in nanoseconds (shorter is better)";

    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">"#
    )?;
    writeln!(svg, "<title>{title}</title>")?;
    writeln!(
        svg,
        r#"<text x="{LABELS}" y="18" font-size="15" font-weight="bold">{title}</text>"#
    )?;
    let left = |column: usize| LABELS + panel * column as f64;
    for (column, (server, _)) in costs.columns.iter().enumerate() {
        writeln!(
            svg,
            r#"<text x="{:.0}" y="48" font-weight="bold">{server}</text>"#,
            left(column)
        )?;
    }
    for (index, labels) in rows.iter().enumerate() {
        let (name, top) = (&labels[0], TOP + ROW * index as f64 - 4.0);
        let is_ours = name.starts_with("RL.") || name.starts_with("CL.");
        let (bar, ink) = if is_ours { (OURS, OURS) } else { (OTHERS, INK) };
        let text = |x: f64| format!(r#"<text x="{x:.1}" y="{}" fill="{ink}""#, top + 12.0);
        writeln!(
            svg,
            r#"{} text-anchor="end">{name}</text>"#,
            text(LABELS - 10.0)
        )?;
        for (column, (_, table)) in costs.columns.iter().enumerate() {
            let Some(cost) = table.figure(name) else {
                continue;
            };
            let (x, length) = (left(column), cost / longest * (panel - FIGURE));
            writeln!(
                svg,
                r#"<rect x="{x:.1}" y="{top}" width="{length:.1}" height="15" rx="2" fill="{bar}"/>"#
            )?;
            writeln!(svg, "{}>{}</text>", text(x + length + 5.0), whole(cost))?;
        }
    }
    Ok(svg + "</svg>\n")
}
