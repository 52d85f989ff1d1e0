//! A broken scheduling rule, with a message that can be built at compile time.

use std::fmt;

/// A key of `#[pipeline]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is named after its key")]
pub enum Key {
    Target,
    Mma,
    Tile,
    Rows,
    Keys,
    Stages,
    Cluster,
    Consumers,
    Swapped,
    Splits,
    Band,
    Iterator,
    Pad,
    Threads,
    Vector,
}

/// Why a schedule is impossible.
#[derive(Clone, Copy, PartialEq)]
pub struct Violation {
    /// The choice to change.
    pub key: Key,
    text: [u8; Self::CAPACITY],
    length: usize,
}

impl Violation {
    const CAPACITY: usize = 256;

    /// Blames `key`, with a message in which each `{}` stands for the next of `numbers`.
    pub const fn new(key: Key, template: &str, numbers: &[u32]) -> Self {
        Self { key, text: [0; Self::CAPACITY], length: 0 }.and(template, numbers)
    }

    /// Continues the message.
    pub const fn and(mut self, template: &str, mut numbers: &[u32]) -> Self {
        let mut rest = template.as_bytes();
        loop {
            match (rest, numbers) {
                ([b'{', b'}', after @ ..], [number, others @ ..]) => {
                    self.push_number(*number);
                    (rest, numbers) = (after, others);
                }
                ([byte, after @ ..], _) => {
                    self.push(*byte);
                    rest = after;
                }
                ([], _) => return self,
            }
        }
    }

    /// The message.
    pub const fn message(&self) -> &str {
        match std::str::from_utf8(self.text.split_at(self.length).0) {
            Ok(message) => message,
            Err(_) => "the schedule is invalid",
        }
    }

    /// The value, or a panic with the message, which in a constant is a compile error at the caller.
    #[track_caller]
    pub(crate) const fn unwrap<T: Copy>(result: Result<T, Self>) -> T {
        match result {
            Ok(value) => value,
            Err(violation) => panic!("{}", violation.message()),
        }
    }

    const fn push_number(&mut self, number: u32) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(b'0' + (number % 10) as u8);
    }

    const fn push(&mut self, byte: u8) {
        if self.length < Self::CAPACITY {
            self.text[self.length] = byte;
            self.length += 1;
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message())
    }
}

impl fmt::Debug for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.key)
    }
}

/// Returns a [`Violation`] from the enclosing function unless the condition holds.
macro_rules! require {
    ($condition:expr, $key:ident, $template:expr $(, $number:expr)* $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::violation::Violation::new($crate::violation::Key::$key, $template, &[$($number),*]));
        }
    };
}
pub(crate) use require;

/// `Ord::min`, which is not `const`.
pub(crate) const fn least(a: u32, b: u32) -> u32 {
    if a < b { a } else { b }
}
