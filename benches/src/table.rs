//! Results as Markdown: labels on the left, then a column for each server.

use std::fmt;

/// What one server showed.
pub struct Table {
    headings: Vec<&'static str>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub labels: Vec<String>,
    pub figure: f64,
    text: String,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Below(f64),
}

impl Target {
    pub fn met_by(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(bound) => figure >= bound,
            Self::AtMost(bound) => figure <= bound,
            Self::Below(bound) => figure < bound,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(out, "at least {bound}"),
            Self::AtMost(bound) => write!(out, "at most {bound}"),
            Self::Below(bound) => write!(out, "below {bound}"),
        }
    }
}

impl Table {
    pub fn new(heading: &'static str) -> Self {
        Self {
            headings: vec![heading],
            rows: Vec::new(),
        }
    }

    pub fn with_targets(heading: &'static str) -> Self {
        Self {
            headings: vec![heading, "target"],
            rows: Vec::new(),
        }
    }

    pub fn add(&mut self, name: &str, figure: f64, text: String) {
        let mut labels = vec![name.to_owned()];
        labels.resize(self.headings.len(), String::new());
        self.rows.push(Row {
            labels,
            figure,
            text,
        });
    }

    /// A figure in `unit` beside its target, and whether it meets it.
    pub fn judge(&mut self, name: &str, figure: f64, unit: &str, target: Target) {
        let verdict = if target.met_by(figure) {
            "met"
        } else {
            "**missed**"
        };
        let labels = vec![name.to_owned(), format!("{target}{unit}")];
        self.rows.push(Row {
            labels,
            figure,
            text: format!("{figure:.2}{unit} {verdict}"),
        });
    }

    /// Like `judge`, for a ratio of two figures that may not both have been measured.
    pub fn ratio(&mut self, name: &str, above: Option<f64>, below: Option<f64>, target: Target) {
        if let Some((above, below)) = above.zip(below) {
            self.judge(name, above / below, "x", target);
        }
    }

    /// Like `ratio`, where there is no target.
    pub fn compare(&mut self, name: &str, above: Option<f64>, below: Option<f64>) {
        if let Some((above, below)) = above.zip(below) {
            self.add(name, above / below, format!("{:.2}x", above / below));
        }
    }

    /// Adds a remark to the row that was added last.
    pub fn annotate(&mut self, remark: &str) {
        if let Some(row) = self.rows.last_mut() {
            row.text += &format!(" ({remark})");
        }
    }

    pub fn figure(&self, name: &str) -> Option<f64> {
        self.rows
            .iter()
            .find(|row| row.labels[0] == name)
            .map(|row| row.figure)
    }
}

/// One table as several servers showed it.
pub struct Comparison<'a> {
    pub columns: Vec<(&'a str, &'a Table)>,
}

impl Comparison<'_> {
    /// Every row once. One that only a later server has goes after its neighbour there.
    pub fn labels(&self) -> Vec<&[String]> {
        let mut all: Vec<&[String]> = Vec::new();
        for (_, table) in &self.columns {
            let mut next = 0;
            for row in &table.rows {
                let known = all.iter().position(|labels| *labels == row.labels);
                if known.is_none() {
                    all.insert(next, &row.labels);
                }
                next = known.unwrap_or(next) + 1;
            }
        }
        all
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rows = self.labels();
        if rows.is_empty() {
            return Ok(());
        }
        let headings = &self.columns[0].1.headings;
        let servers = self.columns.iter().map(|&(server, _)| server);
        let top: Vec<_> = headings.iter().copied().chain(servers).collect();
        writeln!(out, "| {} |", top.join(" | "))?;
        writeln!(
            out,
            "|{}{}",
            "---|".repeat(headings.len()),
            "--:|".repeat(self.columns.len())
        )?;
        for labels in rows {
            write!(out, "| {} |", labels.join(" | "))?;
            for (_, table) in &self.columns {
                let row = table.rows.iter().find(|row| row.labels == labels);
                write!(out, " {} |", row.map_or("", |row| &row.text))?;
            }
            writeln!(out)?;
        }
        writeln!(out)
    }
}

/// Rounded, with thousands set apart.
pub fn whole(figure: f64) -> String {
    match figure.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", whole((large / 1000) as f64), large % 1000),
    }
}
