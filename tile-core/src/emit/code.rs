//! Lines of C++, indented from their braces once they are all written.

use std::fmt;

/// Device source under construction.
#[derive(Clone, Debug, Default)]
pub struct Code(String);

/// Appends formatted lines to a [`Code`].
macro_rules! emit {
    ($code:expr, $($format:tt)*) => {{
        let lines = format!($($format)*);
        $code.line(&lines)
    }};
}
pub(crate) use emit;

impl Code {
    /// Appends one or more lines.
    pub fn line(&mut self, lines: &str) {
        self.0.extend([lines, "\n"]);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends other code.
    pub fn append(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    /// Opens an unrolled loop of `name` over `0..end`, in steps of `step`. [`close`](Self::close) ends it.
    pub fn unrolled(&mut self, name: &str, end: u32, step: u32) {
        let advance = if step == 1 { format!("++{name}") } else { format!("{name} += {step}") };
        emit!(self, "TILE_UNROLL for (int {name} = 0; {name} < {end}; {advance}) {{");
    }

    /// Closes `count` blocks.
    pub fn close(&mut self, count: usize) {
        self.0.push_str(&"}\n".repeat(count));
    }
}

impl From<String> for Code {
    fn from(lines: String) -> Self {
        Self(lines + "\n")
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut depth = 0_usize;
        for line in self.0.lines().map(str::trim) {
            depth = depth.saturating_sub(usize::from(line.starts_with('}')));
            writeln!(formatter, "{:indent$}{line}", "", indent = if line.is_empty() { 0 } else { 4 * depth })?;
            depth += usize::from(line.ends_with('{'));
        }
        Ok(())
    }
}
