//! The bodies of a split's parts, made one at a time.

use super::{
    gather::DEFAULT_ROOT,
    split_over::{Body, body},
};
use crate::{
    failure::Failure,
    message::MAX_SIZE,
    program::data::{
        self,
        csv::{Dialect, Pieces},
        json, xml,
    },
    streaming::LargeBody,
};

pub type Items = Box<dyn Iterator<Item = Body> + Send>;

pub struct Parts<'a> {
    ready: std::iter::Fuse<Items>,
    /// How many items make a part. `None` if a part is one item, and not a list of one.
    size: Option<usize>,
    /// Items that an earlier attempt has done, and that are yet to be passed over.
    to_skip: usize,
    /// A large body, and the offset of its next piece.
    unread: Option<(&'a dyn LargeBody, u64, Pieces<'a>)>,
}

impl<'a> Parts<'a> {
    pub fn of(items: Items, size: Option<usize>) -> Self {
        Self { ready: items.fuse(), size, to_skip: 0, unread: None }
    }

    /// Whatever is wrong with the whole shows before the first part runs, so a large body is read twice.
    pub async fn streamed(
        large: &'a dyn LargeBody,
        dialect: &'a Dialect,
        size: Option<usize>,
    ) -> Result<Self, Failure> {
        let start = || Self {
            to_skip: large.rows_done(),
            unread: Some((large, 0, Pieces::new(dialect))),
            ..Self::of(Box::new(std::iter::empty()), size)
        };
        let mut check = start();
        while check.to_skip == 0 && check.read_piece().await? {}
        Ok(start())
    }

    /// A body, and how many items it holds.
    pub async fn next(&mut self) -> Result<Option<(Body, usize)>, Failure> {
        let Some(size) = self.size else { return Ok(self.next_item().await?.map(|item| (item, 1))) };
        let (mut items, mut bytes) = (Vec::new(), 0);
        while items.len() < size
            && let Some(item) = self.next_item().await?
        {
            bytes += item.0.len();
            if bytes > MAX_SIZE {
                let cause = format!("a part would be larger than {} MiB; lower split.size", MAX_SIZE >> 20);
                return Err(Failure::permanent(cause));
            }
            items.push(item);
        }
        if items.is_empty() { Ok(None) } else { Ok(Some((listed(&items)?, items.len()))) }
    }

    async fn next_item(&mut self) -> Result<Option<Body>, Failure> {
        loop {
            for item in &mut self.ready {
                match self.to_skip.checked_sub(1) {
                    Some(left) => self.to_skip = left,
                    None => return Ok(Some(item)),
                }
            }
            if !self.read_piece().await? {
                return Ok(None);
            }
        }
    }

    /// False if there was none left.
    async fn read_piece(&mut self) -> Result<bool, Failure> {
        let Some((large, offset, pieces)) = &mut self.unread else { return Ok(false) };
        let piece = large.read(*offset).await?;
        *offset += piece.len() as u64;
        let rows: Items = Box::new(pieces.feed(&piece).map_err(of_body)?.map(body));
        self.ready = rows.fuse();
        if piece.is_empty() {
            self.unread = None;
        }
        Ok(true)
    }
}

/// XML elements go under one root, and anything else into a JSON list.
fn listed(items: &[Body]) -> Result<Body, Failure> {
    let is_xml = items.iter().any(|(_, content_type)| *content_type == data::XML_TYPE);
    let mut list = if is_xml { format!("<{DEFAULT_ROOT}>") } else { "[".to_owned() };
    for (index, (bytes, content_type)) in items.iter().enumerate() {
        let text = String::from_utf8_lossy(bytes);
        list += if index > 0 && !is_xml { "," } else { "" };
        match (is_xml, *content_type) {
            (true, data::XML_TYPE) | (false, data::JSON_TYPE) => list += &text,
            (true, _) => xml::escape(&text, false, &mut list).map_err(Failure::permanent)?,
            (false, _) => json::quote(&text, &mut list),
        }
    }
    Ok(match is_xml {
        true => ((list + &format!("</{DEFAULT_ROOT}>")).into(), data::XML_TYPE),
        false => ((list + "]").into(), data::JSON_TYPE),
    })
}

pub fn of_body(cause: String) -> Failure {
    Failure::permanent(format!("the body {cause}"))
}
