//! Numbers as people read them.
//!
//! ```
//! # use retention_core::words::counted;
//! assert_eq!([0, 1, 1_234_567].map(|rows| counted(rows, "row")), ["0 rows", "1 row", "1,234,567 rows"]);
//! ```

/// A number with commas between its thousands.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// A number and a noun whose plural ends in `s`.
pub fn counted(number: u64, noun: &str) -> String {
    agreeing(number, noun, &format!("{noun}s"))
}

/// A number and the words that agree with it.
pub(crate) fn agreeing(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}
