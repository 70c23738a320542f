//! Reading one table of the file, so that each complaint has a line and says what to write.
//!
//! A complaint never repeats a line or the URL: it goes to the log, and the URL may hold a password.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::{FromStr, Utf8Error};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

const INVISIBLE: &str = "the line has an invisible character, as pasted text may; type it afresh";

/// What is wrong, and at which byte of the file.
#[derive(Debug)]
pub struct Mistake {
    pub offset: usize,
    pub cause: String,
}

impl Mistake {
    pub fn of_syntax(text: &str, error: &toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        let cause = if line.contains(is_invisible) {
            INVISIBLE.to_owned()
        } else {
            format!(
                "{}; a line is either [[limit]] or one setting, given once and with its text in \
                 straight quotes, as in rule = \"FIXED 5 1h\"",
                error.message()
            )
        };
        Self { offset, cause }
    }
}

/// No-break and zero-width spaces.
fn is_invisible(character: char) -> bool {
    (character.is_whitespace() && !character.is_ascii())
        || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}')
}

impl From<Utf8Error> for Mistake {
    fn from(error: Utf8Error) -> Self {
        Self {
            offset: error.valid_up_to(),
            cause: "the file is in another encoding; save it as UTF-8".to_owned(),
        }
    }
}

pub struct Section<'a> {
    table: &'a DeTable<'a>,
    offset: usize,
}

impl<'a> Section<'a> {
    pub fn top(table: &'a DeTable<'a>) -> Self {
        Self { table, offset: 0 }
    }

    /// The first setting that is not among `known`.
    pub fn stranger(&self, known: &[&str]) -> Option<&'a str> {
        let keys = self.table.keys();
        let strangers = keys.filter(|key| !known.contains(&&**key.get_ref()));
        Some(strangers.min_by_key(|key| key.span().start)?.get_ref())
    }

    /// A complaint at the setting's line, or at the section's if the setting is absent.
    pub fn mistake(&self, setting: &str, cause: impl Display) -> Mistake {
        let key = self.table.get_key_value(setting);
        Mistake {
            offset: key.map_or(self.offset, |(key, _)| key.span().start),
            cause: format!("{}: {cause}", setting.escape_debug()),
        }
    }

    pub fn missing(&self, setting: &str, example: &str) -> Mistake {
        self.mistake(setting, format_args!("missing; add {example}"))
    }

    pub fn get<T: FromStr<Err: Display>>(&self, setting: &str) -> Result<Option<T>, Mistake> {
        self.get_with(setting, str::parse)
    }

    pub fn get_with<T, E: Display>(
        &self,
        setting: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Mistake> {
        let value = self.table.get(setting);
        value.map(|value| read(setting, value, parse)).transpose()
    }

    /// One value or a list of them; empty without the setting.
    pub fn list<T, E: Display, List: FromIterator<T>>(
        &self,
        setting: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<List, Mistake> {
        let values = self.values(setting).iter();
        values.map(|value| read(setting, value, &parse)).collect()
    }

    /// `None` unless the setting is written as a list.
    pub fn list_length(&self, setting: &str) -> Option<usize> {
        Some(self.table.get(setting)?.get_ref().as_array()?.len())
    }

    /// The tables headed `[[name]]`.
    pub fn sections(&self, name: &str) -> Result<Vec<Section<'a>>, Mistake> {
        let section = |value: &'a Spanned<DeValue>| match value.get_ref() {
            DeValue::Table(table) => Ok(Section {
                table,
                offset: value.span().start,
            }),
            _ => Err(self.mistake(name, format_args!("write [[{name}]] on a line of its own"))),
        };
        self.values(name).iter().map(section).collect()
    }

    fn values(&self, setting: &str) -> &'a [Spanned<DeValue<'a>>] {
        match self.table.get(setting) {
            None => &[],
            Some(value) => match value.get_ref() {
                DeValue::Array(values) => values,
                _ => std::slice::from_ref(value),
            },
        }
    }
}

/// Numbers and booleans are read as text, so that quotes round them make no difference.
fn read<T, E: Display>(
    setting: &str,
    value: &Spanned<DeValue>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, Mistake> {
    let mistake = |cause: &dyn Display| Mistake {
        offset: value.span().start,
        cause: format!("{setting}: {cause}"),
    };
    let text = match value.get_ref() {
        DeValue::String(text) => Cow::Borrowed(text.trim()),
        DeValue::Integer(number) => number.to_string().into(),
        DeValue::Float(number) => number.to_string().into(),
        DeValue::Boolean(truth) => truth.to_string().into(),
        _ => return Err(mistake(&format!("write one value: {setting} = \"...\""))),
    };
    if text.contains(is_invisible) {
        return Err(mistake(&INVISIBLE));
    }
    parse(&text).map_err(|cause| mistake(&cause))
}
