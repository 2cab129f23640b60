//! The error folder: exhausted files, each beside its report.

use std::{collections::HashMap, sync::Arc};

use weir_engine::spec::join_path;

use super::{
    Session, Stat,
    names::readable,
    source::{Folder, REPORT, free_path},
};
use crate::{
    digest::{digest, hex},
    protocols::{
        polling::{Item, Report},
        remote::{RemoteFault, if_there},
    },
};

impl Folder {
    pub(super) async fn exhausted_files(&self, folder: &str) -> Result<Vec<Item>, RemoteFault> {
        let files: HashMap<String, Stat> = self.files_in(folder).await?.into_iter().collect();
        let with_report = |(name, stat): (&String, &Stat)| {
            let report = files.get_key_value(&format!("{name}{REPORT}"));
            let is_stray = !name.ends_with(REPORT) && self.spec.takes(&readable(name));
            let report = report.map(|(name, stat)| exhausted_item(folder, name, *stat, None));
            (report.is_some() || is_stray).then(|| exhausted_item(folder, name, *stat, report))
        };
        let mut items: Vec<Item> = files.iter().filter_map(with_report).collect();
        items.sort_by_cached_key(|item| (item.report().unwrap_or(item).version, item.name.clone()));
        Ok(items)
    }

    pub(super) async fn add_file(&self, content: &[u8], report: &Report) -> Result<Item, RemoteFault> {
        let (folder, name) = (&self.spec.error_folder(), &plain_name(&report.name));
        let _naming = self.naming(name).lock().await;
        let work = |session: Arc<dyn Session>| async move {
            let path = free_path(&*session, folder, name, Some(report)).await?;
            self.write_whole(&*session, &format!("{path}{REPORT}"), report.to_json().as_bytes()).await?;
            self.write_whole(&*session, &path, content).await?;
            Ok(exhausted_item(folder, path.rsplit('/').next().unwrap_or_default(), session.stat(&path).await?, None))
        };
        self.server.run(&format!("write to folder {folder}"), work).await
    }

    pub(super) async fn replace_report(&self, item: &Item, report: &Report) -> Result<(), RemoteFault> {
        let (path, text) = (&format!("{}{REPORT}", self.path_of(item)), &report.to_json());
        let work = |session: Arc<dyn Session>| async move {
            match self.is_unchanged(&*session, item).await? {
                true => self.write_whole(&*session, path, text.as_bytes()).await,
                false => Ok(()),
            }
        };
        self.server.run(&format!("write the report on {}", readable(&item.name)), work).await
    }

    /// Once the file has gone. Another file may have its name by now, with a report of its own.
    pub(super) async fn remove_report(&self, item: &Item) -> Result<(), RemoteFault> {
        if item.aside.is_none() {
            return Ok(());
        }
        let (path, _naming) = (&self.path_of(item), self.naming(&item.name).lock().await);
        let work = |session: Arc<dyn Session>| async move {
            match if_there(session.stat(path).await)? {
                None => if_there(session.remove(&format!("{path}{REPORT}")).await).map(drop),
                Some(_) => Ok(()),
            }
        };
        self.server.run(&format!("delete the report on {}", readable(&item.name)), work).await
    }

    /// The file is never half written, unless the server cannot rename over an old one.
    async fn write_whole(
        &self,
        session: &(dyn Session + 'static),
        path: &str,
        content: &[u8],
    ) -> Result<(), RemoteFault> {
        let folder = &join_path(path, "..");
        let draft = &join_path(folder, &format!(".weir-{}.part", hex(&digest([path])[..8])));
        session.in_folder(&self.path, folder, || session.write(draft, content)).await?;
        match session.replace(draft, path).await {
            Err(fault) if !fault.is_down() => session.write(path, content).await.and(session.remove(draft).await),
            replaced => replaced,
        }
    }
}

fn exhausted_item(folder: &str, name: &str, stat: Stat, report: Option<Item>) -> Item {
    Item::exhausted(folder, name.to_owned(), stat.size, stat.modified, report)
}

/// A header chooses the name, so it must not lead out of the folder, or be taken for a report or a draft.
fn plain_name(name: &str) -> String {
    let name = name.replace(|letter: char| letter.is_control() || r#"/\:*?"<>|"#.contains(letter), "_");
    let name = name.trim_start_matches(['.', '-', '~', ' ']);
    if name.is_empty() || name.ends_with(REPORT) { format!("{name}_") } else { name.to_owned() }
}
