//! A model's files, in a folder or on the Hugging Face Hub.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hf_hub::{HFClientSync, HFError};
use serde::de::DeserializeOwned;

/// A folder, or a name on the Hub.
pub struct Files(pub String);

impl Files {
    /// None if the model has no such file, as against its being out of reach.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let (model, folder) = (&self.0, Path::new(&self.0));
        if folder.is_dir() {
            return Ok(Some(folder.join(file)).filter(|path| path.exists()));
        }
        let (owner, name) = model.split_once('/').with_context(|| format!("there is no folder `{model}`"))?;
        match HFClientSync::new()?.model(owner, name).download_file().filename(file).send() {
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            path => {
                path.map(Some).with_context(|| format!("`{model}` is no folder, and its {file} cannot be downloaded"))
            }
        }
    }

    pub fn path(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("`{}` has no {file}", self.0))
    }

    /// Without the byte order mark that some editors add.
    pub fn text(&self, file: &str) -> Result<Option<String>> {
        let read = |path| fs::read_to_string(path).with_context(|| format!("cannot read {file}"));
        Ok(self.find(file)?.map(read).transpose()?.map(|text| text.trim_start_matches('\u{feff}').into()))
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let parse = |text: String| serde_json::from_str(&text).with_context(|| format!("cannot read {file}"));
        self.text(file)?.map(parse).transpose()
    }
}
