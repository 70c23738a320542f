//! A cursor over a call's arguments, and the plain values among them.

use super::duration::{duration, length};
use crate::{BadInput, MAX_NAME, MAX_UNITS, Period, Span, Time, Units};

/// The arguments not read yet.
pub struct Words<'w, 'a> {
    rest: &'w [&'a [u8]],
    /// A valid form of the whole command, for error messages.
    form: &'static str,
}

/// Plain digits, as Redis itself takes integers.
#[inline]
pub(super) fn digits(word: &[u8]) -> Option<u64> {
    // Nineteen digits cannot overflow.
    if word.is_empty() || word.len() > 19 {
        return None;
    }
    word.iter().try_fold(0, |number: u64, byte| {
        byte.is_ascii_digit()
            .then(|| number * 10 + u64::from(byte - b'0'))
    })
}

impl<'w, 'a> Words<'w, 'a> {
    pub fn new(args: &'w [&'a [u8]], form: &'static str) -> Self {
        Self { rest: args, form }
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.rest.split_off_first().copied()
    }

    pub(super) fn len(&self) -> usize {
        self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// An error that ends by showing the command's form.
    #[cold]
    pub fn error(&self, message: impl std::fmt::Display) -> BadInput {
        BadInput::new(format_args!("{message}; the form is {}", self.form))
    }

    #[inline]
    pub fn word(&mut self, name: &str) -> Result<&'a [u8], BadInput> {
        self.optional()
            .ok_or_else(|| self.error(format_args!("{name} is missing")))
    }

    pub(super) fn take(&mut self, count: usize) -> Option<&'w [&'a [u8]]> {
        self.rest.split_off(..count)
    }

    #[inline(always)]
    pub fn number(&mut self, name: &str, least: u64, most: u64) -> Result<u64, BadInput> {
        let word = self.word(name)?;
        let number = digits(word).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| self.not_a_number(name, word, least, most))
    }

    /// Arguments in the wrong order fail here too, so the form is shown.
    #[cold]
    fn not_a_number(&self, name: &str, word: &[u8], least: u64, most: u64) -> BadInput {
        let example = match (name, word) {
            ("limit", _) => {
                "with the period as the next argument: 100 1m, or 1 2s for half a unit a second"
                    .into()
            }
            ("COST", [b'-', ..]) => "as in 10 (SETTLE gives a charge back)".into(),
            _ => format!("as in {}", 10.clamp(least, most)),
        };
        let complaint = format_args!(
            "must be a whole number from {least} to {most} in plain digits, {example}"
        );
        self.error(BadInput::about(name, word, complaint))
    }

    /// A duration of at least 1ms, or with `may_be_zero` also `0s`.
    pub(super) fn duration(&mut self, name: &str, may_be_zero: bool) -> Result<Span, BadInput> {
        duration(name, self.word(name)?, may_be_zero).map_err(|bad| self.error(bad))
    }

    #[inline(always)]
    pub(super) fn period(&mut self) -> Result<Period, BadInput> {
        length("period", self.word("period")?, false).map_err(|bad| self.error(bad))
    }

    #[inline(always)]
    pub(super) fn units(&mut self, name: &str) -> Result<Units, BadInput> {
        self.number(name, 0, MAX_UNITS)
    }

    /// An id or a policy's name.
    pub fn name(&mut self, name: &str) -> Result<&'a [u8], BadInput> {
        let word = self.word(name)?;
        if word.is_empty() || word.len() > MAX_NAME {
            let complaint = format_args!("must be 1 to {MAX_NAME} bytes long, as in login-7");
            return Err(BadInput::about(name, word, complaint));
        }
        Ok(word)
    }

    pub(super) fn at(&mut self) -> Result<Time, BadInput> {
        let word = self.word("AT's time")?;
        let time = digits(word)
            .map(Time::from_millis)
            .filter(|&time| time <= Time::LATEST_AT);
        time.ok_or_else(|| {
            let complaint = "must be Unix time in whole milliseconds, up to the end of the year \
                             9000, as in AT 1800000000000";
            BadInput::about("AT", word, complaint)
        })
    }

    /// Fails if any argument is left.
    pub fn end(&mut self) -> Result<(), BadInput> {
        match self.optional() {
            Some(word) => Err(self.unexpected(word)),
            None => Ok(()),
        }
    }

    #[cold]
    pub(super) fn unexpected(&self, word: &[u8]) -> BadInput {
        self.error(format_args!(
            "{} is not expected here",
            BadInput::quote(word)
        ))
    }
}
