//! Which of a call's rules binds, and the one answer that stands for them all.

use std::cmp::Reverse;

use super::hearing::{Hearing, Line, Party, Stance};
use crate::{Decision, Reason, Row, Verdict, Wait};

impl Hearing<'_, '_> {
    fn decision(&self, index: usize) -> Decision {
        self.lines[index].outcome.decision
    }

    fn verdict(&self, index: usize, decision: Decision, reason: Reason) -> Verdict {
        let algorithm = self.lines[index].rule.algorithm();
        Verdict {
            decision,
            position: index + 1,
            algorithm,
            reason,
        }
    }

    /// The first rule that knew the id.
    pub fn settlement(&self) -> Verdict {
        match (0..self.lines.len()).find(|&index| self.decision(index).allowed) {
            Some(index) => self.verdict(index, self.decision(index), Reason::Ok),
            None => self.verdict(0, self.decision(0), Reason::Limit),
        }
    }

    /// The objection with the longest wait, among the parties that `heard` picks.
    pub fn refusal(&self, heard: impl Fn(&Party) -> bool) -> Verdict {
        let objections = self
            .parties
            .iter()
            .filter(|p| heard(p))
            .map(|p| self.objection(p));
        let longest = objections.min_by_key(|verdict| Reverse(verdict.decision.wait));
        longest.unwrap_or_else(|| self.verdict(0, self.decision(0), Reason::Limit))
    }

    /// The forced charge may have filled a rule that had room, and the wait has to cover that one too.
    pub fn forced_refusal(&self) -> Verdict {
        let mut verdict = self.refusal(Party::refuses);
        let enforced = self.parties.iter().filter(|party| !party.shadow);
        for line in enforced.flat_map(|party| &self.lines[party.lines.clone()]) {
            verdict.decision.wait = verdict
                .decision
                .wait
                .max(Wait::For(line.outcome.refills.millis()));
        }
        verdict
    }

    fn objection(&self, party: &Party) -> Verdict {
        let first = party.lines.start;
        let full = party
            .lines
            .clone()
            .filter(|&index| !self.decision(index).allowed);
        let longest = full.min_by_key(|&index| Reverse(self.decision(index).wait));
        let (index, closed_for, reason) = match party.stance {
            Stance::Shut => (first, Some(Wait::Never), Reason::Mode),
            Stance::Banned { ends } => (
                first,
                Some(Wait::For((ends - party.clock.now).millis())),
                Reason::Banned,
            ),
            _ => {
                let ban = party.penalty.map(|penalty| Wait::For(penalty.millis()));
                (longest.unwrap_or(first), ban, Reason::Limit)
            }
        };
        let mut decision = Decision {
            allowed: false,
            ..self.decision(index)
        };
        if let Some(closed_for) = closed_for {
            decision.wait = longest.map_or(closed_for, |i| self.decision(i).wait.max(closed_for));
            decision.remaining = 0;
        }
        self.verdict(index, decision, reason)
    }

    /// The answer when no party refuses.
    pub fn admission(&self) -> Verdict {
        let lines_of = |stance| {
            let parties = self
                .parties
                .iter()
                .filter(move |party| party.stance == stance);
            parties.flat_map(|party| party.lines.clone())
        };
        let tightest =
            |stance| lines_of(stance).min_by_key(|&index| self.lines[index].calls_left());
        let reason = if self.parties.iter().any(Party::objects) {
            Reason::Shadow
        } else if self
            .parties
            .iter()
            .any(|party| party.stance == Stance::Waved)
        {
            Reason::Mode
        } else if self.lines.iter().all(|line| line.outcome.repeat) {
            Reason::Repeat
        } else {
            Reason::Ok
        };
        let mut verdict = match tightest(Stance::HasRoom) {
            Some(index) => self.verdict(index, self.decision(index), reason),
            None if reason == Reason::Shadow => Verdict {
                reason,
                ..self.refusal(Party::objects)
            },
            None => {
                let index = tightest(Stance::Waved).unwrap_or(0);
                self.verdict(index, self.decision(index), reason)
            }
        };
        let holds = lines_of(Stance::HasRoom).map(|index| self.decision(index).wait);
        verdict.decision.wait = holds.max().unwrap_or(Wait::NONE);
        verdict.decision.allowed = true;
        verdict
    }

    pub fn rows(&self) -> Vec<Row> {
        let row = |line: &Line<'_, '_>| Row {
            decision: line.outcome.decision,
            limit: line.rule.limit(),
            period: line
                .rule
                .period_at(line.clock.wall_time(line.clock.now))
                .millis(),
        };
        self.lines.iter().map(row).collect()
    }
}
