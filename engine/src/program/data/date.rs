//! The `date` filter. Times are kept as clock time and offset, since a timestamp cannot hold the last day of 9999.

mod arithmetic;

pub use arithmetic::{Shift, add, difference};
use jiff::{
    SignedDuration, Timestamp,
    civil::{self, Date, DateTime, Time},
    fmt::{
        rfc2822,
        strtime::BrokenDownTime,
        temporal::{DateTimeParser, Pieces},
    },
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::number::Number;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const OUT_OF_RANGE: &str = "the date is not within the years 1 to 9999";
const UNCLEAR: &str = "the value is not a date that exists, or could be read in more than one way; \
    give its form with from='%d.%m.%Y', from='seconds' or from='milliseconds'";
const UNSET: &str = "the value is all zeros, so not a date that exists; where a date may be unset, test for that first";

#[derive(Clone, Copy)]
struct Moment {
    date: Date,
    /// A whole day has none, and is the same day in every zone.
    time: Option<Time>,
    offset: Option<Offset>,
}

/// SAP's initial date.
fn is_unset(value: &str) -> bool {
    matches!(value, "00000000" | "00000000000000" | "0000-00-00")
}

pub fn format(value: &str, format: &str, from: Option<&str>, zone: Option<&str>) -> Result<String, String> {
    check_pattern(format)?;
    // A Z after the time says that it is in UTC.
    let has_time = format.contains("%H") || format.contains("%T");
    let in_utc = has_time && ends_in_z(format);
    let zone = zone.map(time_zone).transpose()?.or(in_utc.then_some(TimeZone::UTC));
    let mut fields = match (value.trim(), from) {
        ("", _) => return Err("the value is empty".to_owned()),
        (value, None) if is_unset(value) => return Err(UNSET.to_owned()),
        (value, None) => Moment::recognize(value).ok_or(UNCLEAR)?.fields(zone)?,
        (value, Some(unit @ ("seconds" | "milliseconds"))) => Moment::since_epoch(value, unit == "seconds")
            .ok_or(format!("the value is not a time in {unit}"))?
            .fields(zone)?,
        (value, Some(pattern)) => parse(value, pattern, zone)?,
    };
    if in_utc && let (Ok(clock), Some(offset)) = (fields.to_datetime(), fields.offset()) {
        fields = Moment::at(clock, offset).fields(Some(TimeZone::UTC))?;
    }
    fields.to_string(format).map_err(|_| "the format asks for a part that the value lacks".to_owned())
}

fn ends_in_z(pattern: &str) -> bool {
    pattern.ends_with('Z') && !pattern.ends_with("%Z")
}

/// Checks the format, or the argument of this name, without a value.
pub fn check_argument(name: Option<&str>, argument: &str) -> Result<(), String> {
    match (name, argument) {
        (Some("zone"), _) => time_zone(argument).map(drop),
        (Some("from"), "seconds" | "milliseconds") => Ok(()),
        _ => check_pattern(argument),
    }
}

/// Java's `yyyyMMdd` is a valid pattern of strftime too, which stands for those very letters.
fn check_pattern(pattern: &str) -> Result<(), String> {
    let is_javas =
        |word: &str| ["yy", "YY", "MM", "dd", "DD", "HH", "hh", "mm", "ss"].iter().any(|it| word.starts_with(it));
    let mut words = pattern.split(|c: char| !c.is_ascii_alphabetic() && c != '%');
    let sample = BrokenDownTime::from(Timestamp::UNIX_EPOCH);
    match pattern.contains('%') && !words.any(is_javas) && sample.to_string(pattern).is_ok() {
        true => Ok(()),
        false => Err("the pattern is not one of strftime; write yyyy-MM-dd HH:mm:ss as %Y-%m-%d %H:%M:%S".to_owned()),
    }
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    let zone = TimeZone::get(name).or_else(|_| DateTimeParser::new().parse_time_zone(name));
    zone.map_err(|_| "the zone is not one like Europe/Berlin, UTC or +01:00".to_owned())
}

fn parse(value: &str, pattern: &str, zone: Option<TimeZone>) -> Result<BrokenDownTime, String> {
    check_pattern(pattern)?;
    let mismatch = || "the value does not fit the pattern in from=, or is a date that does not exist".to_owned();
    let fields = BrokenDownTime::parse(pattern, value).map_err(|_| mismatch())?;
    if let Some(instant) = fields.timestamp() {
        return Moment::after_epoch(instant.as_duration(), Offset::UTC).ok_or(OUT_OF_RANGE)?.fields(zone);
    }
    // %Y would take the 27 of 01.03.27 for the year 27.
    if fields.year().is_some_and(|year| year < 1 || (year < 1000 && !value.contains(&format!("{year:04}")))) {
        return Err(mismatch());
    }
    let offset = fields.offset().or(ends_in_z(pattern).then_some(Offset::UTC));
    match fields.to_date() {
        Ok(date) => {
            let time = fields.hour().map(|_| fields.to_time()).transpose().map_err(|_| mismatch())?;
            let own_zone = fields.iana_time_zone().map(time_zone).transpose()?;
            let moment = Moment { date, time, offset };
            Moment { offset: offset.or(own_zone.map(|zone| offset_at(moment.clock(), &zone))), ..moment }.fields(zone)
        }
        Err(_) if fields.year().is_some() && fields.month().is_some() && fields.day().is_some() => Err(mismatch()),
        Err(_) if offset.is_some() && zone.is_some() => Err("a time needs a date to move to another zone".to_owned()),
        // A time of day or a month: it can be written in another form, with nothing added.
        Err(_) => Ok(fields),
    }
}

/// In the hour that is skipped or repeated when clocks change, the offset from before the change.
fn offset_at(clock: DateTime, zone: &TimeZone) -> Offset {
    match zone.to_ambiguous_timestamp(clock).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    }
}

fn duration(offset: Offset) -> SignedDuration {
    SignedDuration::from_secs(offset.seconds().into())
}

impl Moment {
    /// Takes only the forms that cannot be misread.
    fn recognize(value: &str) -> Option<Self> {
        if let Some(ticks) = value.strip_prefix("/Date(") {
            return Self::odata(ticks.strip_suffix(")/")?);
        }
        let digits = value.split_once('.').map_or(value, |(whole, _)| whole);
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return match digits.len() {
                8 => Self::iso(value),
                // SAP's long timestamp has a fraction.
                14 => Self::iso(&format!("{}T{}", &value[..8], &value[8..])),
                // From 2001 to 2286. As seconds, these would lie beyond the year 30000.
                13 if !value.starts_with('0') => Self::since_epoch(value, false),
                _ => None,
            };
        }
        let mail = || rfc2822::parse(value).ok().map(|time| Self::at(time.datetime(), time.offset()));
        Self::iso(value).or_else(|| Self::day_with_offset(value)).or_else(mail)
    }

    fn iso(value: &str) -> Option<Self> {
        // XML Schema and SAP end a day with 24:00:00, which is when the next begins.
        if let Some((day, time)) = value.split_once("T24").filter(|(_, time)| !time.contains("T24")) {
            let start = Self::iso(&format!("{day}T00{time}")).filter(|it| it.time == Some(Time::midnight()))?;
            return Some(Self { date: start.date.tomorrow().ok()?, ..start });
        }
        let pieces = Pieces::parse(value).ok()?;
        let moment = Self { date: pieces.date(), time: pieces.time(), offset: pieces.to_numeric_offset() };
        match moment.offset {
            Some(_) => Some(moment),
            None => Some(Self {
                offset: pieces.to_time_zone().ok()?.map(|zone| offset_at(moment.clock(), &zone)),
                ..moment
            }),
        }
    }

    /// XML Schema's `2027-03-01+01:00`.
    fn day_with_offset(value: &str) -> Option<Self> {
        let (day, offset) = value.split_at_checked(10).filter(|(_, offset)| offset.starts_with(['+', '-', 'Z']))?;
        Some(Self { time: None, ..Self::iso(&format!("{day}T00:00{offset}"))? })
    }

    /// Milliseconds in UTC, and perhaps the sender's offset as `-0500`.
    fn odata(ticks: &str) -> Option<Self> {
        let (milliseconds, offset) =
            ticks.split_at(ticks.rfind(['+', '-']).filter(|at| *at > 0).unwrap_or(ticks.len()));
        let offset: i32 = if offset.is_empty() { 0 } else { offset.parse::<i16>().ok()?.into() };
        // Some services count the offset in minutes, and mean another instant by it.
        let minutes = Some(offset % 100).filter(|minutes| [0, 30, 45].contains(&minutes.abs()))?;
        let offset = Offset::from_seconds(offset / 100 * 3600 + minutes * 60).ok()?;
        Self::after_epoch(SignedDuration::from_millis(milliseconds.parse().ok()?), offset)
    }

    fn since_epoch(value: &str, in_seconds: bool) -> Option<Self> {
        let per_unit = Number::parse(if in_seconds { "1e9" } else { "1e6" })?;
        let nanoseconds = Number::parse(value)?.times(per_unit)?.truncated()?.whole()?;
        let seconds = SignedDuration::from_secs((nanoseconds / 1_000_000_000).try_into().ok()?);
        let rest = SignedDuration::from_nanos((nanoseconds % 1_000_000_000).try_into().ok()?);
        Self::after_epoch(seconds.checked_add(rest)?, Offset::UTC)
    }

    fn after_epoch(elapsed: SignedDuration, offset: Offset) -> Option<Self> {
        Some(Self::at(EPOCH.checked_add(elapsed.checked_add(duration(offset))?).ok()?, offset))
    }

    fn at(clock: DateTime, offset: Offset) -> Self {
        Self { date: clock.date(), time: Some(clock.time()), offset: Some(offset) }
    }

    fn clock(self) -> DateTime {
        self.date.to_datetime(self.time.unwrap_or(Time::midnight()))
    }

    /// A time with an offset moves to `zone`. Any other value is taken to be in it already.
    fn fields(self, zone: Option<TimeZone>) -> Result<BrokenDownTime, String> {
        let zone = zone.unwrap_or_else(|| self.offset.unwrap_or(Offset::UTC).to_time_zone());
        let (clock, offset) = match (self.time, self.offset) {
            (Some(_), Some(own)) => {
                let elapsed = self.clock().duration_since(EPOCH) - duration(own);
                let nearest = elapsed.clamp(Timestamp::MIN.as_duration(), Timestamp::MAX.as_duration());
                let offset = zone.to_offset(Timestamp::from_duration(nearest).map_err(|_| OUT_OF_RANGE)?);
                // The first and the last day stand for "always" and "for ever", and no zone moves them off the calendar.
                let moved = Self::after_epoch(elapsed, offset).map(Self::clock).filter(|it| it.year() >= 1);
                (moved.unwrap_or(self.clock()), offset)
            }
            _ => (self.clock(), offset_at(self.clock(), &zone)),
        };
        if clock.year() < 1 {
            return Err(OUT_OF_RANGE.to_owned());
        }
        // Only a zoned time knows its zone's name, for %Z.
        let zoned = offset.to_timestamp(clock).map(|instant| instant.to_zoned_datetime(zone));
        let mut fields =
            zoned.ok().filter(|it| it.datetime() == clock).map_or(clock.into(), |it| BrokenDownTime::from(&it));
        fields.set_offset(Some(offset));
        Ok(fields)
    }
}
