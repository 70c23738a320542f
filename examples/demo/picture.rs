//! The timelines as SVG. It has no background, so its colours are ones that read on white and black.

use crate::{END, Request, Timeline, traffic};

const WIDTH: i64 = 880;
const MARGIN: i64 = 24;
const ROW_HEIGHT: i64 = 62;
/// How far below its arrival a held request's start is drawn.
const DROP: i64 = 24;
const INK: &str = "#747d88";
const ALLOWED: &str = "#1f9d55";
const DENIED: &str = "#e5534b";

pub fn render(timelines: &[Timeline]) -> String {
    let mut parts = vec![
        heading(18, "Requests", "the same for each algorithm"),
        legend(18),
        axis(38),
    ];
    parts.extend(traffic().map(|time| line((x(time), 31), (x(time), 45), INK, 2.0)));
    let mut y = 38;
    for Timeline {
        command,
        summary,
        requests,
    } in timelines
    {
        y += ROW_HEIGHT;
        let holds = requests.iter().any(|it| it.starts > Some(it.arrives));
        let start_y = if holds { y + DROP } else { y };
        parts.extend([heading(y - 20, command, summary), axis(y)]);
        parts.extend(requests.iter().map(|it| request(it, y, start_y)));
        y = start_y;
    }
    parts.extend((0..=END).step_by(1000).map(|time| {
        format!(
            r#"<text x="{}" y="{}" text-anchor="middle">{} s</text>"#,
            x(time),
            y + 30,
            time / 1000
        )
    }));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">
<title>Four rate limiting algorithms deciding the same requests</title>
{}
</svg>
"#,
        parts.join("\n"),
        height = y + 40,
    )
}

fn x(time: i64) -> i64 {
    MARGIN + time * (WIDTH - 2 * MARGIN) / END
}

fn request(request: &Request, y: i64, start_y: i64) -> String {
    let arrival = (x(request.arrives), y);
    match request.starts {
        None => cross(arrival),
        Some(_) if start_y == y => dot(arrival),
        Some(starts) => {
            line(arrival, (x(starts), start_y), ALLOWED, 1.0) + &dot((x(starts), start_y))
        }
    }
}

fn heading(y: i64, name: &str, summary: &str) -> String {
    format!(
        r#"<text x="{}" y="{y}"><tspan font-weight="bold">{name}</tspan><tspan dx="14">{summary}</tspan></text>"#,
        MARGIN - 5
    )
}

fn legend(y: i64) -> String {
    let label = |x: i64, text| format!(r#"<text x="{}" y="{y}">{text}</text>"#, x + 11);
    let (first, second) = (WIDTH - 260, WIDTH - 80);
    dot((first, y - 5))
        + &label(first, "allowed, starts here")
        + &cross((second, y - 5))
        + &label(second, "denied")
}

fn axis(y: i64) -> String {
    line((x(0), y), (x(END), y), INK, 0.4)
}

fn dot((x, y): (i64, i64)) -> String {
    format!(r#"<circle cx="{x}" cy="{y}" r="4.5" fill="{ALLOWED}"/>"#)
}

fn cross((x, y): (i64, i64)) -> String {
    line((x - 3, y - 4), (x + 3, y + 4), DENIED, 1.8)
        + &line((x - 3, y + 4), (x + 3, y - 4), DENIED, 1.8)
}

fn line((x1, y1): (i64, i64), (x2, y2): (i64, i64), colour: &str, width: f32) -> String {
    format!(r#"<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>"#)
}
