//! One rule with the keywords that follow it: the part that every command shares.

use super::keyword::{Keywords, spells};
use super::words::Words;
use crate::rule::Settings;
use crate::{Algorithm, BadInput, MAX_UNITS, Mode, Period, PolicyMode, Rule, Span, Time, Units};

/// A rule as a call gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Named<'a> {
    Rule(Rule),
    Policy(&'a [u8]),
}

/// A key with its rule and cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause<'a> {
    pub key: &'a [u8],
    /// The key's place among the arguments.
    pub key_index: usize,
    pub rule: Named<'a>,
    pub cost: Option<Units>,
}

/// What a call's keywords said.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// The cost of the rule read last.
    pub cost: Option<Units>,
    pub at: Option<Time>,
    pub id: Option<&'a [u8]>,
    pub mode: Mode,
    pub detail: bool,
    /// Zero without `BLOCK`.
    pub block: Span,
    pub(super) penalty: Option<Span>,
    seen: Keywords,
}

impl<'a> Options<'a> {
    /// Whether the last rule ended in `AND`, so that another must follow.
    pub(super) fn continues(&self) -> bool {
        self.seen.contains(Keywords::AND)
    }

    /// Reads keywords from `allowed`, up to `AND` or the end.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        words: &mut Words<'_, 'a>,
        allowed: Keywords,
    ) -> Result<Settings<'a>, BadInput> {
        self.seen -= Keywords::PER_RULE | Keywords::AND;
        self.cost = None;
        let mut settings = Settings::default();
        while !self.continues()
            && let Some(word) = words.optional()
        {
            self.keyword(word, words, allowed, &mut settings)?;
        }
        Ok(settings)
    }

    fn keyword(
        &mut self,
        word: &[u8],
        words: &mut Words<'_, 'a>,
        allowed: Keywords,
        settings: &mut Settings<'a>,
    ) -> Result<(), BadInput> {
        let (keyword, name) =
            Keywords::spelt(word).ok_or_else(|| not_a_keyword(word, words, settings))?;
        if !allowed.contains(keyword) {
            return Err(words.error(format_args!("{name} {}", keyword.home())));
        }
        if self.seen.contains(keyword) {
            return Err(words.error(format_args!("{name} is given twice")));
        }
        if Keywords::MODES.contains(keyword) && self.seen.intersects(Keywords::MODES) {
            let modes = "PARTIAL, FORCE, SETTLE and RESERVE";
            return Err(words.error(format_args!("{name}: a call takes only one of {modes}")));
        }
        self.seen |= keyword;
        if words.is_empty() && !matches!(name, "PARTIAL" | "FORCE" | "DETAIL" | "AND") {
            return Err(words.error(format_args!("{name} needs a value after it")));
        }
        let mut span = |may_be_zero| words.duration(name, may_be_zero);
        match keyword {
            Keywords::PRECISION => settings.precision = Some(span(false)?),
            Keywords::RESERVE => self.mode = Mode::Reserve(span(true)?),
            Keywords::BLOCK => self.block = span(true)?,
            Keywords::PENALTY => self.penalty = Some(span(false)?),
            Keywords::COST => self.cost = Some(words.units(name)?),
            Keywords::AT => self.at = Some(words.at()?),
            Keywords::CAPACITY => settings.capacity = Some(words.number(name, 1, MAX_UNITS)?),
            Keywords::ALIGN => settings.align = Some(words.word(name)?),
            Keywords::PARTIAL => self.mode = Mode::Partial,
            Keywords::FORCE => self.mode = Mode::Force,
            Keywords::DETAIL => self.detail = true,
            Keywords::ID | Keywords::SETTLE => {
                let id = words.name(name)?;
                if self.id.replace(id).is_some_and(|other| other != id) {
                    return Err(words.error("ID and SETTLE name different ids; give SETTLE alone"));
                }
                if keyword == Keywords::SETTLE {
                    self.mode = Mode::Settle;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads a rule from its limit on.
    #[inline(always)]
    pub(super) fn rule(
        &mut self,
        words: &mut Words<'_, 'a>,
        algorithm: Algorithm,
        allowed: Keywords,
    ) -> Result<Rule, BadInput> {
        let limit = words.units("limit")?;
        let period = match algorithm {
            Algorithm::Lease => Period::Span(words.duration("ttl", false)?),
            _ => words.period()?,
        };
        let settings = self.read(words, allowed | Keywords::settings_of(algorithm))?;
        Rule::new(algorithm, limit, period, settings)
    }

    /// Reads a rule from its first word on.
    pub(super) fn named(
        &mut self,
        words: &mut Words<'_, 'a>,
        allowed: Keywords,
    ) -> Result<Named<'a>, BadInput> {
        let word = words.word("a rule")?;
        let is = |keyword| spells(word, keyword);
        if let Some(&algorithm) = Algorithm::ALL
            .iter()
            .find(|algorithm| is(algorithm.keyword()))
        {
            return self.rule(words, algorithm, allowed).map(Named::Rule);
        }
        if !is("POLICY") {
            return Err(not_a_rule(word, words));
        }
        let name = words.name("the policy's name")?;
        self.read(words, allowed)?;
        Ok(Named::Policy(name))
    }
}

fn is_about_a_mode(word: &[u8]) -> bool {
    spells(word, "MODE") || PolicyMode::from_name(word).is_some()
}

const MODE_HINT: &str = "a policy's mode has its own command, as in RL.POLICY MODE name shadow";

#[cold]
fn not_a_keyword(word: &[u8], words: &Words<'_, '_>, settings: &Settings<'_>) -> BadInput {
    let hint = if is_about_a_mode(word) {
        MODE_HINT
    } else if settings.align.is_some() {
        "a zone's name has no spaces, as in America/New_York"
    } else {
        return words.unexpected(word);
    };
    words.error(format_args!(
        "{} is not expected here ({hint})",
        BadInput::quote(word)
    ))
}

#[cold]
fn not_a_rule(word: &[u8], words: &Words<'_, '_>) -> BadInput {
    let hint = if word.contains(&b' ') {
        "each word of a rule is an argument of its own, so leave the quotes out"
    } else if is_about_a_mode(word) {
        MODE_HINT
    } else {
        "one begins with an algorithm, such as TOKEN, LEAKY, SLIDE or FIXED, as in FIXED 100 1m"
    };
    words.error(format_args!(
        "{} does not begin a rule: {hint}",
        BadInput::quote(word)
    ))
}
