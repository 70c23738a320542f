//! The main table: the module beside what people would use in its place.

use anyhow::Result;

use crate::contenders::{self, CELL, CHECK, DENIAL, EACH, INCREX, LUA_BUCKET, LUA_LOG, SET, TOKEN};
use crate::contest::Contest;
use crate::meters;
use crate::subject::Subject;
use crate::table::Table;
use crate::table::Target::{AtLeast, Below};

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let (node, cell) = (subject.start(), subject.start_cell()?);
    let mut contest = Contest::new(subject.options);
    contest.enter(&node, contenders::single_calls());
    contest.enter(
        &node,
        [
            contenders::denied("TOKEN"),
            contenders::each(),
            contenders::check_three(),
        ],
    );
    contest.enter(&node, [contenders::incr(), contenders::set()]);
    contest.enter(&node, subject.has_increx.then(contenders::increx));
    if let Some(cell) = &cell {
        contest.enter(cell, [contenders::cell()]);
    }
    contest.enter(&node, [contenders::lua_bucket(), contenders::lua_log()]);
    let costs = contest.costs(meters::cpu_under_redis_benchmark)?;
    let targets = targets(&costs, if subject.has_increx { INCREX } else { SET });
    Ok(vec![costs, targets])
}

fn targets(costs: &Table, counter: &str) -> Table {
    let mut table = Table::with_targets("speed");
    let cost = |name| costs.figure(name);
    for (rival, times) in [(CELL, 2.5), (LUA_BUCKET, 6.0)] {
        for name in [TOKEN, "RL.LEAKY", "RL.FIXED", "CL.THROTTLE"] {
            table.ratio(
                &format!("{name} against {rival}"),
                cost(rival),
                cost(name),
                AtLeast(times),
            );
        }
    }
    table.ratio(
        &format!("RL.SLIDE against {LUA_LOG}"),
        cost(LUA_LOG),
        cost("RL.SLIDE"),
        AtLeast(5.0),
    );
    table.ratio(
        "RL.EACH against INCREX (or SET EX), per key",
        cost(counter),
        cost(EACH),
        AtLeast(3.0),
    );
    table.ratio(
        "RL.EACH against redis-cell, per key",
        cost(CELL),
        cost(EACH),
        AtLeast(7.0),
    );
    let three_calls = cost(CELL).map(|cost| 3.0 * cost);
    table.ratio(
        &format!("{CHECK}, against three redis-cell calls"),
        three_calls,
        cost(CHECK),
        AtLeast(4.0),
    );
    table.ratio(
        "cost of a denial against an allowed call",
        cost(DENIAL),
        cost(TOKEN),
        Below(1.0),
    );
    table
}
