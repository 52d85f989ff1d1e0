//! The host's clang, run as a program.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::{env, iter, thread};

use super::cache::Artifact;
use crate::{Error, Result};

/// Distributions often install clang only under a name with its version.
const VERSIONS: std::ops::RangeInclusive<u32> = 17..=30;

pub struct Clang {
    program: String,
    version: String,
}

impl Clang {
    /// The program that `TILE_CLANG` names, else `clang++`, else the newest `clang++-N`.
    pub fn find() -> Result<&'static Self> {
        static CLANG: LazyLock<Option<Clang>> = LazyLock::new(|| {
            let open = |program: String| {
                let version = Command::new(&program).arg("--version").output().ok()?.stdout;
                Some(Clang { program, version: String::from_utf8(version).ok()? })
            };
            let mut usual = iter::once("clang++".into()).chain(VERSIONS.rev().map(|n| format!("clang++-{n}")));
            env::var("TILE_CLANG").map_or_else(|_| usual.find_map(open), open)
        });
        CLANG.as_ref().ok_or_else(|| Error::MissingLibrary {
            library: "clang",
            cause: "no such program runs".into(),
            remedy: "install clang 17 or later, or name its `clang++` in TILE_CLANG",
        })
    }

    /// Compiles and links `source`, unless the cache has the result. `name` labels it in errors.
    pub fn build(&self, name: &str, source: &str, options: &[&str]) -> Result<Artifact> {
        let failed = |log| Error::Compile { kernel: name.into(), log, device_source: source.into() };
        Artifact::obtain(&[&[&self.version, source], options].concat(), |path: &Path| {
            let mut command = Command::new(&self.program);
            command.args(options).args(["-", "-o"]).arg(path);
            let output = exchange(&mut command, source.as_bytes()).map_err(|error| failed(error.to_string()))?;
            if output.status.success() { Ok(()) } else { Err(failed(String::from_utf8_lossy(&output.stderr).into())) }
        })
    }
}

/// Runs a program on `input`, and collects what it prints.
pub fn exchange(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut pipe = child.stdin.take().expect("it was asked for");
    thread::scope(|scope| {
        // If the program stops reading, its status says why.
        scope.spawn(move || pipe.write_all(input));
        child.wait_with_output()
    })
}
