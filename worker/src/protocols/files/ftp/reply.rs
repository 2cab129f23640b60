//! What an FTP server answers.

use jiff::{civil::DateTime, tz::TimeZone};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::protocols::remote::RemoteFault;

const LONGEST: u64 = 64 << 10;

pub struct Reply {
    pub code: u16,
    /// Of the last line.
    text: String,
}

impl Reply {
    /// A reply of several lines ends with one that has the first one's code and a space.
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> Result<Self, RemoteFault> {
        let (mut from, mut first) = (from.take(LONGEST), None);
        loop {
            let mut line = Vec::new();
            from.read_until(b'\n', &mut line).await?;
            if !line.ends_with(b"\n") {
                return Err(RemoteFault::broken("the connection was closed"));
            }
            let line = String::from_utf8_lossy(&line);
            let numbered = line.split_at_checked(3).and_then(|(code, text)| Some((code.parse::<u16>().ok()?, text)));
            match (numbered, first) {
                (None, None) => return Err(RemoteFault::broken("it does not speak FTP on this port")),
                (Some((code, text)), None) if text.starts_with('-') => first = Some(code),
                (Some((code, text)), _) if first.is_none_or(|first| first == code) && !text.starts_with('-') => {
                    return Ok(Self { code, text: text.trim().to_owned() });
                }
                _ => {}
            }
        }
    }

    /// Fails unless the code is below 400.
    pub fn accepted(self) -> Result<Self, RemoteFault> {
        let says = |words| self.text.to_lowercase().contains(words);
        let cause = |cause| format!("{cause} (FTP {})", self.code);
        let fault = match self.code {
            ..400 => return Ok(self),
            421 => RemoteFault::broken(cause("the server is closing the connection")),
            425 | 426 | 522 => RemoteFault::broken(cause("the data connection failed")),
            452 | 552 => RemoteFault::refused(cause("the disk or the quota is full")),
            500 | 502 | 504 => RemoteFault::refused(cause("the server lacks a command that Weir needs")),
            _ if says("denied") || says("permission") => RemoteFault::refused(cause("permission denied")),
            // One code stands for both.
            450 | 550 | 553 => RemoteFault::missing(cause("no such file or folder, or no permission")),
            _ => RemoteFault::refused(cause("the server refused")),
        };
        Err(fault.saying(&self.text))
    }

    pub fn size(&self) -> Option<u64> {
        self.text.parse().ok()
    }

    /// Seconds since 1970.
    pub fn time(&self) -> Option<i64> {
        let time = DateTime::strptime("%Y%m%d%H%M%S", self.text.get(..14)?).ok()?;
        Some(TimeZone::UTC.to_timestamp(time).ok()?.as_second())
    }

    pub fn path(&self) -> Option<String> {
        Some(self.text.split_once('"')?.1.rsplit_once('"')?.0.replace("\"\"", "\""))
    }

    /// From the answer to EPSV or PASV. The latter's address is ignored: it is often wrong, and could be anyone's.
    pub fn port(&self) -> Option<u16> {
        if self.code == 229 {
            return self.text.split('|').nth(3)?.parse().ok();
        }
        let byte = |index| {
            let digits = self.text.split(',').nth(index)?.trim_start().split(|it: char| !it.is_ascii_digit()).next()?;
            digits.parse().ok()
        };
        Some(u16::from_be_bytes([byte(4)?, byte(5)?]))
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    fn read(mut text: &[u8]) -> Result<Reply, RemoteFault> {
        block_on(Reply::read(&mut text))
    }

    #[test]
    fn replies_give_their_values() {
        assert_eq!(read(b"220-Welcome\r\n230 is not the end\r\n220-nor this\r\n220 Ready\r\n").unwrap().text, "Ready");
        assert_eq!(read(b"227 Entering Passive Mode (10,0,0,1,195,80).\r\n").unwrap().port(), Some(50_000));
        assert_eq!(read(b"229 Entering Extended Passive Mode (|||6446|)\r\n").unwrap().port(), Some(6446));
        assert_eq!(read(b"213 19700102000001.250\r\n").unwrap().time(), Some(86_401));
        assert_eq!(read(b"257 \"/a \"\"b\"\"\" is current\r\n").unwrap().path().as_deref(), Some("/a \"b\""));
        assert!(read(b"SSH-2.0-OpenSSH\r\n").is_err() && read(b"220-cut off\r\n").is_err());
    }

    #[test]
    fn no_reply_panics() {
        const WORDS: [&str; 12] = ["229", "227", "213", "-", " ", "\r\n", "|", ",", "\"", "ä", "99999", "1"];
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..20)).map(|_| WORDS[random.usize(..WORDS.len())]).collect();
            if let Ok(reply) = read(text.as_bytes()) {
                assert!(text.contains(&reply.text));
                let _ = (reply.size(), reply.time(), reply.path(), reply.port(), reply.accepted());
            }
        }
    }
}
