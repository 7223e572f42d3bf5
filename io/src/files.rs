//! Configs and run files on disk.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use infercanary_model::{
    Summary,
    config::Config,
    limits,
    run::{self, Run},
    text,
};
use serde::de::DeserializeOwned;

use crate::Error;

/// A whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let size = File::open(path).and_then(|file| match file.metadata()?.len() {
        size if size > limit => Ok(size),
        // A pipe states no size.
        _ => file.take(limit + 1).read_to_end(&mut bytes).map(|size| size as u64),
    });
    match size {
        Ok(size) if size > limit => {
            Err(format!("{} is over the limit of {} MiB", path.display(), limit >> 20))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// Reads and checks a config, with the traces and prompts that it names.
pub fn config(path: &Path) -> Result<Config, Error> {
    let bytes = read(path, limits::CONFIG_BYTES).map_err(Error::Settings)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    Config::parse(&text::decode(&bytes), folder, &|path| read(path, limits::DATA_BYTES))
        .map_err(|error| Error::Settings(format!("{}: {error}", path.display())))
}

/// The runs of a run file, as `Run`s or as `Summary`s. A line that was cut short costs only itself.
pub fn runs<T: DeserializeOwned + From<Run>>(path: &Path) -> Result<Vec<T>, Error> {
    let bytes = read(path, limits::DATA_BYTES).map_err(Error::Settings)?;
    let lines = run::from_lines(&text::decode(&bytes))
        .map_err(|cause| Error::Settings(format!("{}: {cause}", path.display())))?;
    for number in lines.torn {
        tracing::warn!("{}: line {number} was cut short and is left out", path.display());
    }
    Ok(lines.runs)
}

/// A run file that is only ever added to.
pub struct RunFile {
    path: PathBuf,
    file: File,
}

impl RunFile {
    /// Opens or creates the file, if one is given, so that a bad path fails before anything is measured.
    /// Also gives the runs that it holds. A file of another kind is refused, as adding would spoil it.
    pub fn open_if(path: Option<&Path>) -> Result<(Option<Self>, Vec<Summary>), Error> {
        let Some(path) = path else { return Ok((None, Vec::new())) };
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.map_err(|error| cannot_write(path, &error))?;
        let is_empty = file.metadata().is_ok_and(|metadata| metadata.len() == 0);
        Ok((Some(Self { path: path.into(), file }), if is_empty { Vec::new() } else { runs(path)? }))
    }

    /// Adds a run as one line, which is on the disk when this returns.
    pub fn append(&mut self, run: &Run) -> Result<(), Error> {
        let line_break = if self.ends_mid_line().unwrap_or(false) { "\n" } else { "" };
        let line = format!("{line_break}{}\n", run::to_line(run));
        self.write(&line).map_err(|error| cannot_write(&self.path, &error))
    }

    fn write(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(line.as_bytes())?;
        // A network disk says only now that it is full. A pipe has nothing to store.
        if self.file.metadata()?.is_file() { self.file.sync_data() } else { Ok(()) }
    }

    fn ends_mid_line(&mut self) -> io::Result<bool> {
        let mut last = [0];
        self.file.seek(SeekFrom::End(-1))?;
        self.file.read_exact(&mut last)?;
        Ok(last != *b"\n")
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Settings(format!("cannot write {}: {error}", path.display()))
}
