//! Lets a person edit a body in their own editor.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, ensure};
use weir_engine::correction::NewBody;
use weir_worker::admin::Entry;

use super::content::read_body;

/// A body in a file that only this user can read. The file stays until [`Self::discard`], so that no work is lost.
pub struct Draft {
    folder: PathBuf,
    pub path: PathBuf,
    before: String,
}

impl Draft {
    pub fn of(entry: &Entry) -> anyhow::Result<Self> {
        entry.bytes()?;
        let before = entry.body.clone().filter(|text| !text.contains('\0'));
        let before = before.context("the body is not text; download it, change it, and give it back with --body")?;
        let now = jiff::Timestamp::now().as_nanosecond();
        let folder = env::temp_dir().join(format!("weir-{}-{now:x}", std::process::id()));
        let path = folder.join(match before.trim_start_matches('\u{feff}').trim_start().chars().next() {
            Some('{' | '[') => "body.json",
            Some('<') => "body.xml",
            _ => "body.txt",
        });
        let written = DirBuilder::new().mode(0o700).create(&folder).and_then(|()| fs::write(&path, &before));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { folder, path, before })
    }

    /// `None` if the text is as it was.
    pub async fn edit(&self) -> anyhow::Result<Option<NewBody>> {
        let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| env::var(name).ok()).find(|it| !it.is_empty());
        let editor = named.unwrap_or_else(|| "vi".to_owned());
        // Through a shell, as Git does, since the variable may hold arguments.
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{editor} \"$@\"")).arg(&editor).arg(&self.path);
        let status = tokio::task::spawn_blocking(move || command.status()).await?.context("cannot start a shell")?;
        ensure!(status.success(), "nothing was changed: {editor} ended with {status}");
        let text = String::from_utf8(read_body(&self.path)?).context("the editor must save the body as UTF-8")?;
        // Most editors end the last line, whether or not it was ended before.
        let unended = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).filter(|_| !self.before.ends_with('\n'));
        let text = unended.unwrap_or(&text);
        Ok((text != self.before).then(|| NewBody::Text(text.to_owned())))
    }

    pub fn is_changed(&self) -> bool {
        fs::read(&self.path).is_ok_and(|now| now.trim_ascii_end() != self.before.as_bytes().trim_ascii_end())
    }

    pub fn discard(self) {
        let _ = fs::remove_dir_all(self.folder);
    }
}
