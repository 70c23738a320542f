//! The timelines for a terminal, one column to a step.

use crate::{END, STEP, Timeline, traffic};

pub fn render(timelines: &[Timeline]) -> String {
    let seconds: String = (0..=END / 1000)
        .map(|second| format!("{:1$}", format!("{second}s"), (1000 / STEP) as usize))
        .collect();
    let mut text = format!("{:10}{}\n", "", seconds.trim_end());
    text += &row("requests", traffic().map(|time| (time, '|')));
    for Timeline {
        command,
        summary,
        requests,
    } in timelines
    {
        text += &format!("\n{command}: {summary}\n");
        let decisions = requests
            .iter()
            .map(|it| (it.arrives, if it.starts.is_some() { 'O' } else { 'x' }));
        text += &row("decided", decisions);
        if requests.iter().any(|it| it.starts > Some(it.arrives)) {
            text += &row(
                "started",
                requests.iter().filter_map(|it| Some((it.starts?, 'O'))),
            );
        }
    }
    text + "\nO allowed, x denied\n"
}

fn row(label: &str, marks: impl Iterator<Item = (i64, char)>) -> String {
    let mut columns = vec!['.'; (END / STEP) as usize + 1];
    for (time, mark) in marks {
        columns[(time / STEP) as usize] = mark;
    }
    format!("{label:10}{}\n", String::from_iter(columns))
}
