//! The filters that mappings need: padding, leading zeros, amounts as text, hashes and date arithmetic.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Error, Value, value::Kwargs};
use sha2::Digest;

use super::{filters::ours, operators::operand};
use crate::program::data::{self, date, xml};

pub const HASHES: [&str; 4] = ["md5", "sha1", "sha256", "sha512"];

const WIDEST: i64 = 10_000;

pub fn add_to(all: &mut Environment<'static>) {
    all.add_filter("lpad", |value: &Value, width: &Value, fill: Option<&Value>| {
        let (text, fill) = (data::text(value), fill.map_or(" ".into(), data::text));
        // Zeros go between a number's sign and its digits.
        let is_signed =
            text.strip_prefix(['-', '+']).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let (sign, rest) = text.split_at(usize::from(is_signed && fill == "0"));
        Ok::<_, Error>([sign, &padding(&text, width, &fill)?, rest].concat())
    });
    all.add_filter("rpad", |value: &Value, width: &Value, fill: Option<&Value>| {
        let (text, fill) = (data::text(value), fill.map_or(" ".into(), data::text));
        Ok::<_, Error>([&*text, &padding(&text, width, &fill)?].concat())
    });
    all.add_filter("add_zeros", |value: &Value, width: &Value| {
        let text = data::text(value);
        match without_zeros(&text) {
            Some(digits) => Ok(padding(digits, width, "0")? + digits),
            None => padding(&text, width, "0").map(|_| text.to_string()),
        }
    });
    all.add_filter("strip_zeros", |value: &Value| {
        let text = data::text(value);
        without_zeros(&text).unwrap_or(&text).to_owned()
    });
    all.add_filter("format_number", format_number);
    all.add_filter("md5", hash::<md5::Md5>);
    all.add_filter("sha1", hash::<sha1::Sha1>);
    all.add_filter("sha256", hash::<sha2::Sha256>);
    all.add_filter("sha512", hash::<sha2::Sha512>);
    all.add_filter("date_add", date_add);
    all.add_filter("date_diff", |value: &Value, earlier: &Value, unit: &str| {
        date::difference(&data::text(value), &data::text(earlier), unit).map_err(ours)
    });
}

fn whole(value: &Value) -> Result<i64, Error> {
    let number = operand(value).map_err(ours)?.whole().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| ours("an argument is not a whole number"))
}

/// What the text lacks of the width. Text that is too long fails, since it would shift every field after it.
fn padding(text: &str, width: &Value, fill: &str) -> Result<String, Error> {
    let width = Some(whole(width)?).filter(|width| (0..=WIDEST).contains(width));
    let width = width.ok_or_else(|| ours(format!("the width must be from 0 to {WIDEST}")))? as usize;
    match width.checked_sub(text.chars().count()) {
        _ if fill.chars().count() != 1 => Err(ours("the filler must be one character")),
        Some(missing) => Ok(fill.repeat(missing)),
        None => {
            let hint = format!("if that is meant, cut it with (value | string)[:{width}]");
            Err(ours(format!("the value has more than {width} characters; {hint}")))
        }
    }
}

/// `None` unless the text is all digits. As in SAP, a key such as `007A` keeps its zeros.
fn without_zeros(text: &str) -> Option<&str> {
    let digits = Some(text.trim()).filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some(&digits[digits.find(|digit| digit != '0').unwrap_or(digits.len() - 1)..])
}

/// The reverse of `number`.
fn format_number(value: &Value, decimals: Option<u32>, options: Kwargs) -> Result<String, Error> {
    let mark = options.get::<Option<&str>>("decimal")?.unwrap_or(".");
    let separator = options.get::<Option<&str>>("thousands")?.unwrap_or_default();
    let is_minus_last = options.get::<Option<bool>>("trailing_minus")? == Some(true);
    options.assert_all_used()?;
    if mark == separator && decimals != Some(0) {
        return Err(ours("decimal and thousands must differ"));
    }
    let number = operand(value).map_err(ours)?;
    let number = decimals.map_or(Some(number), |decimals| number.rounded(decimals));
    let signed = Value::from(number.ok_or_else(|| ours("the result has more than 38 digits"))?).to_string();
    let (sign, digits) = signed.split_at(usize::from(signed.starts_with('-')));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let unsigned = [&*groups.join(separator), if fraction.is_empty() { "" } else { mark }, fraction].concat();
    Ok(if is_minus_last { unsigned + sign } else { [sign, &unsigned].concat() })
}

fn hash<D: Digest>(value: &Value, encoding: Option<&str>) -> Result<String, Error> {
    let digest = value.as_bytes().map_or_else(|| D::digest(data::text(value).as_bytes()), D::digest);
    match encoding {
        None | Some("hex") => Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect()),
        Some("base64") => Ok(BASE64_STANDARD.encode(digest)),
        Some(_) => Err(ours("the encoding must be 'hex' or 'base64'")),
    }
}

fn date_add(value: &Value, options: Kwargs) -> Result<String, Error> {
    let total = |units: &[(&'static str, i64)]| {
        units.iter().try_fold(0_i64, |total, &(unit, size)| {
            let count = if options.has(unit) { whole(&options.get::<Value>(unit)?)? } else { 0 };
            Ok::<_, Error>(total.saturating_add(count.saturating_mul(size)))
        })
    };
    let shift = date::Shift {
        months: total(&[("years", 12), ("months", 1)])?,
        days: total(&[("weeks", 7), ("days", 1)])?,
        seconds: total(&[("hours", 3600), ("minutes", 60), ("seconds", 1)])?,
    };
    let zone = options.get::<Option<Value>>("zone")?;
    let zone = zone.as_ref().map(xml::single).transpose().map_err(ours)?;
    options.assert_all_used()?;
    date::add(&data::text(value), shift, zone.as_deref().map(data::text).as_deref()).map_err(ours)
}
