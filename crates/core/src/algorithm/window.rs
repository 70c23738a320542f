//! `FIXED`: usage that is forgotten all at once when its window ends.

use super::{Gauge, Refund, Refunds};
use crate::change::UsageEdit;
use crate::clock::Clock;
use crate::receipt::{Mark, Part};
use crate::{MAX_USAGE, Rule, Span, Time, Units};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The time of its first charge.
    pub opened: Time,
    pub used: Units,
    /// Its end under the rule that charged it last.
    pub ends: Time,
    /// The key's skew when it opened, which places it on a calendar.
    pub skew: Span,
}

pub struct WindowGauge {
    now: Time,
    /// The running window, or the empty one that a charge would open.
    window: Window,
    /// Where this rule puts its end. A charge makes that hold, even if it is later than `ends`.
    rule_ends: Time,
}

impl Window {
    fn empty(clock: Clock) -> Self {
        Self {
            opened: clock.now,
            used: 0,
            ends: clock.now,
            skew: clock.skew,
        }
    }

    /// Where `rule` puts this window's end.
    #[inline]
    fn end_under(&self, rule: &Rule, clock: Clock) -> Time {
        let Some(calendar) = rule.calendar() else {
            return self.opened + rule.span();
        };
        let ends = calendar.window(self.opened - self.skew).ends + self.skew;
        if self.skew == clock.skew {
            return ends;
        }
        // The clock has stepped back since it opened. Run on to the calendar's next edge, or a
        // stub of a window would follow with a whole quota of its own.
        let last_moment = clock.wall_time(ends) - Span::from_micros(1);
        clock.key_time(calendar.window(last_moment).ends)
    }
}

impl WindowGauge {
    #[inline(always)]
    pub fn new(stored: &Window, rule: &Rule, clock: Clock) -> Self {
        let now = clock.now;
        if now < stored.ends {
            let rule_ends = stored.end_under(rule, clock);
            let ends = stored.ends.min(rule_ends);
            if now < ends {
                return Self {
                    now,
                    window: Window { ends, ..*stored },
                    rule_ends,
                };
            }
        }
        let window = Window::empty(clock);
        Self {
            now,
            window,
            rule_ends: window.end_under(rule, clock).max(now),
        }
    }
}

impl<'a> Gauge<'a> for WindowGauge {
    #[inline]
    fn used(&self) -> Units {
        self.window.used
    }

    #[inline]
    fn until(&self, level: Units, pending: Units) -> Span {
        if self.window.used + pending <= level {
            Span::ZERO
        } else if pending > 0 {
            self.rule_ends - self.now
        } else {
            self.window.ends - self.now
        }
    }

    #[inline(always)]
    fn charge(&self, amount: Units, _waits: bool) -> (UsageEdit<'a>, Span) {
        let window = Window {
            used: (self.window.used + amount).min(MAX_USAGE),
            ends: self.rule_ends,
            ..self.window
        };
        (UsageEdit::Window(window), window.ends - self.now)
    }
}

impl<'a> Refunds<'a> for WindowGauge {
    fn mark(&self, _amount: Units) -> Mark {
        self.window.opened.micros().into()
    }

    fn refund(&self, parts: [Part; 2]) -> Option<Refund<'a>> {
        let here = parts.iter().filter(|part| part.mark == self.mark(0));
        let used = self
            .window
            .used
            .saturating_sub(here.map(|part| part.amount).sum());
        (used < self.window.used).then(|| {
            // An emptied window is over, as if it had never opened. Its key may then expire
            // without that changing an answer.
            let window = match used {
                0 => Window {
                    opened: self.now,
                    used,
                    ends: self.now,
                    ..self.window
                },
                _ => Window {
                    used,
                    ..self.window
                },
            };
            Refund {
                edit: UsageEdit::Window(window),
                used,
                reset: window.ends - self.now,
            }
        })
    }
}
