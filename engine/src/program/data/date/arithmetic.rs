//! `date_add` and `date_diff`.

use jiff::{
    SignedDuration, Span,
    tz::{Offset, TimeZone},
};

use super::{EPOCH, Moment, OUT_OF_RANGE, UNSET, duration, is_unset, offset_at, time_zone};

/// Added in this order. Months and days move the calendar and keep the clock; seconds are time that passes.
#[derive(Clone, Copy)]
pub struct Shift {
    pub months: i64,
    pub days: i64,
    pub seconds: i64,
}

/// As ISO 8601. A day stays a day unless time is added, and a day that a month lacks becomes its last.
pub fn add(value: &str, shift: Shift, zone: Option<&str>) -> Result<String, String> {
    let (mut moment, zone) = (read(value)?, zone.map(time_zone).transpose()?);
    if shift.seconds != 0 {
        moment.time = Some(moment.clock().time());
    }
    let zone = zone.filter(|_| moment.time.is_some());
    moment = moment.moved_to(zone.as_ref())?;
    if (shift.months, shift.days) != (0, 0) {
        let date = Span::new().try_months(shift.months).and_then(|months| moment.date.checked_add(months));
        let date = date.and_then(|date| date.checked_add(Span::new().try_days(shift.days)?));
        moment.date = date.map_err(|_| OUT_OF_RANGE)?;
        moment.offset = zone.as_ref().map(|zone| offset_at(moment.clock(), zone)).or(moment.offset);
    }
    let clock = moment.clock().checked_add(SignedDuration::from_secs(shift.seconds)).map_err(|_| OUT_OF_RANGE)?;
    moment =
        Moment { date: clock.date(), time: moment.time.map(|_| clock.time()), ..moment }.moved_to(zone.as_ref())?;
    let time = if moment.time.is_some() { "T%H:%M:%S%.f" } else { "" };
    let offset = moment.offset.map_or("", |offset| if offset == Offset::UTC { "Z" } else { "%:z" });
    moment.fields(None)?.to_string(format!("%Y-%m-%d{time}{offset}")).map_err(|_| OUT_OF_RANGE.to_owned())
}

/// The whole units from `earlier` to `value`. If only one has an offset, the other is taken to have the same.
pub fn difference(value: &str, earlier: &str, unit: &str) -> Result<i64, String> {
    let seconds_per_unit = match unit {
        "days" => 86_400,
        "hours" => 3600,
        "minutes" => 60,
        "seconds" => 1,
        _ => return Err("the unit must be 'days', 'hours', 'minutes' or 'seconds'".to_owned()),
    };
    let (value, earlier) = (read(value)?, read(earlier)?);
    let shared = value.offset.or(earlier.offset).unwrap_or(Offset::UTC);
    let elapsed = |moment: Moment| moment.clock().duration_since(EPOCH) - duration(moment.offset.unwrap_or(shared));
    Ok((elapsed(value) - elapsed(earlier)).as_secs() / seconds_per_unit)
}

fn read(value: &str) -> Result<Moment, String> {
    let cause = "a value is not a date that exists, or could be read in more than one way; \
        read it first, as in | date('%F', from='%d.%m.%Y')";
    Moment::recognize(value.trim()).ok_or_else(|| String::from(if is_unset(value.trim()) { UNSET } else { cause }))
}

impl Moment {
    fn moved_to(self, zone: Option<&TimeZone>) -> Result<Self, String> {
        let Some(zone) = zone else { return Ok(self) };
        let fields = self.fields(Some(zone.clone()))?;
        Ok(Self::at(fields.to_datetime().map_err(|_| OUT_OF_RANGE)?, fields.offset().ok_or(OUT_OF_RANGE)?))
    }
}
