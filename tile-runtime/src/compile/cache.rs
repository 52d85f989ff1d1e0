//! Files that are slow to build, kept between runs.
//!
//! They live in `TILE_CACHE_DIR`, or else in the user's cache folder. A fault in the cache is only a miss.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use tempfile::TempDir;

use crate::{Error, Result};

/// The version of the layout: each entry is named after its key's hash, and has its own hash beside it.
const LAYOUT: &str = "v1";
/// How long an entry that nobody uses is kept.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let chosen = env::var_os("TILE_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("tile-runtime")))?.join(LAYOUT);
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder).ok()?;
    for entry in fs::read_dir(&folder).ok()?.flatten() {
        let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(LIFETIME) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Some(folder)
});

/// A built file, which exists for as long as this does.
pub struct Artifact {
    pub path: PathBuf,
    /// Holds the file if the cache could not.
    _scratch: Option<TempDir>,
}

impl Artifact {
    /// The file for `key`, which is all that its contents depend on. On a miss, `build` writes it at the given path.
    pub fn obtain(key: &[&str], build: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let name = blake3::hash(key.join("\0").as_bytes()).to_hex();
        let entry = FOLDER.as_ref().map(|folder| folder.join(name.as_str()));
        if let Some(path) = entry.clone().filter(|path| is_intact(path).unwrap_or(false)) {
            return Ok(Self { path, _scratch: None });
        }
        let scratch = FOLDER.as_ref().and_then(|folder| tempfile::tempdir_in(folder).ok());
        let unwritable =
            |error: io::Error| Error::Write { path: env::temp_dir().display().to_string(), cause: error.to_string() };
        let scratch = scratch.map_or_else(tempfile::tempdir, Ok).map_err(unwritable)?;
        let built = scratch.path().join("built");
        build(&built)?;
        Ok(match entry.filter(|entry| publish(&built, entry).is_ok()) {
            Some(path) => Self { path, _scratch: None },
            None => Self { path: built, _scratch: Some(scratch) },
        })
    }
}

fn checksum_path(file: &Path) -> PathBuf {
    file.with_extension("blake3")
}

fn is_intact(entry: &Path) -> io::Result<bool> {
    for file in [entry, &checksum_path(entry)] {
        let _ = fs::File::open(file)?.set_modified(SystemTime::now());
    }
    Ok(blake3::hash(&fs::read(entry)?) == fs::read(checksum_path(entry))?[..])
}

fn publish(built: &Path, entry: &Path) -> io::Result<()> {
    fs::write(checksum_path(built), blake3::hash(&fs::read(built)?).as_bytes())?;
    fs::rename(checksum_path(built), checksum_path(entry))?;
    fs::rename(built, entry)
}
