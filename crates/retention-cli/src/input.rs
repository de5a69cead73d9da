//! Reads users' files, in UTF-8 or with any byte-order mark. `-` is standard input.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Result, problem::Problem};

const MIB: u64 = 1 << 20;
/// Far above the longest ledger entry.
const LONGEST_LINE: u64 = 64 * MIB;

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let cause = match error.kind() {
        io::ErrorKind::InvalidData => "it is not UTF-8 text; save it as UTF-8".to_owned(),
        _ => error.to_string(),
    };
    Problem::refused("file_unreadable", format!("cannot read {}: {cause}", path.display()))
}

fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let bytes: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| unreadable(path, &error))?),
    };
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// A whole file of at most `mebibytes`.
pub(crate) fn read(path: &Path, mebibytes: u64) -> Result<String> {
    let mut text = String::new();
    let mut limited = open(path)?.take(mebibytes * MIB + 1);
    let read = limited.read_to_string(&mut text);
    if limited.limit() == 0 {
        let message = format!("{} is over the limit of {mebibytes} MiB; is it the right file?", path.display());
        return Err(Problem::refused("file_too_large", message));
    }
    read.map(|_| text).map_err(|error| unreadable(path, &error))
}

/// Hands over a file of any size line by line. A damaged or endless line is handed over too, for `each` to refuse.
pub(crate) fn for_each_line(path: &Path, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let (mut file, mut line) = (open(path)?, Vec::new());
    while (&mut file).take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(|error| unreadable(path, &error))? > 0 {
        each(String::from_utf8_lossy(&line).trim_end())?;
        line.clear();
    }
    Ok(())
}
