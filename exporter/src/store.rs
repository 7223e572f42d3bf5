//! What outlives the process: the tokens that each target has spent, and the history of its tails.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use infercanary_model::{config::Target, text};
use serde::{Serialize, de::DeserializeOwned};

/// Neither a budget nor a tail looks back further.
const KEPT_FOR: Duration = Duration::from_secs(8 * 86_400);
const ENDING: &str = ".infercanary.json";

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Part {
    Budget,
    Tails,
}

/// A folder with a small file for each target and part.
#[derive(Clone, Debug)]
pub(crate) struct Store(PathBuf);

impl Store {
    /// Also removes the files of targets that have long gone.
    pub(crate) fn open(folder: &Path) -> Self {
        let is_stale = |file: &fs::DirEntry| {
            let age =
                file.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            file.file_name().to_string_lossy().ends_with(ENDING) && age > Some(KEPT_FOR)
        };
        // One that stays does no harm.
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_stale)
            .for_each(|file| drop(fs::remove_file(file.path())));
        Self(folder.into())
    }

    fn path(&self, target: &Target, part: Part) -> PathBuf {
        self.0.join(format!("{}-{part}{ENDING}", text::digest(format!("{} {}", target.name, target.url))))
    }

    /// What was saved, or else a fresh start.
    pub(crate) async fn load<T: DeserializeOwned + Default>(&self, target: &Target, part: Part) -> T {
        let path = self.path(target, part);
        match tokio::fs::read(&path).await.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(value) => return value,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(error) => tracing::warn!(
                "{}: cannot read {}, so it starts afresh: {error}",
                target.name,
                path.display()
            ),
        }
        T::default()
    }

    /// A full or read-only disk must not stop the watching, so a failure is only logged.
    pub(crate) async fn save(&self, target: &Target, part: Part, value: &impl Serialize) {
        static WARNED: Once = Once::new();
        let (path, json) = (self.path(target, part), serde_json::to_vec(value));
        let saved = async {
            tokio::fs::create_dir_all(&self.0).await?;
            let draft = self.0.join(format!("draft-{}", path.file_name().unwrap_or_default().display()));
            tokio::fs::write(&draft, json?).await?;
            tokio::fs::rename(draft, &path).await
        };
        if let Err(error) = saved.await {
            WARNED.call_once(|| {
                let folder = self.0.display();
                tracing::error!("cannot write to {folder}: {error}; a restart will forget budgets and tails, so give another --storage.path");
            });
        }
    }
}
