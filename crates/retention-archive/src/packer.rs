//! Sorts a stream of many tenants' rows into one compressed parcel for each tenant and scope, in bounded memory.
//!
//! Lines gather by tenant and scope. Whenever [`WINDOW_BYTES`] have gathered, each group's become one zstd frame in the
//! spool. Frames put end to end are a valid zstd file, so an object is just its group's frames.

use std::{
    collections::HashMap,
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
};

use chrono::{DateTime, Utc};
use retention_core::{
    Scope, TenantId,
    ports::{ArchiveRow, Consignment},
};
use tempfile::SpooledTempFile;
use zstd::bulk::Compressor;

use crate::line;

const WINDOW_BYTES: usize = 4 << 20;
/// A larger spool moves to a nameless temporary file.
const SPOOL_BYTES_IN_MEMORY: usize = 4 << 20;
/// Only a single request can be create-only, and it is sent from memory. So a parcel that reaches this size is closed.
const FULL_PARCEL_BYTES: usize = 8 << 20;
const ZSTD_LEVEL: i32 = 1;

/// The rows of one future object.
pub(crate) struct Parcel {
    pub(crate) tenant: TenantId,
    pub(crate) scope: Scope,
    pub(crate) rows: u64,
    pub(crate) oldest: DateTime<Utc>,
    pub(crate) newest: DateTime<Utc>,
    pub(crate) bytes: usize,
    /// The offset and length of each in the spool.
    frames: Vec<(u64, usize)>,
}

impl Parcel {
    pub(crate) fn read(&self, spool: &mut SpooledTempFile, bytes: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        for &(offset, length) in &self.frames {
            spool.seek(SeekFrom::Start(offset))?;
            spool.read_exact(&mut bytes[filled..filled + length])?;
            filled += length;
        }
        Ok(())
    }
}

struct Group {
    parcel: Parcel,
    opening: String,
    /// Counted in the parcel, and not yet compressed.
    lines: String,
}

pub(crate) struct Packer {
    consignment: Consignment,
    groups: HashMap<(TenantId, Scope), Group>,
    full: Vec<Parcel>,
    gathered_bytes: usize,
    spool: SpooledTempFile,
}

impl Packer {
    pub(crate) fn new(consignment: Consignment) -> Self {
        let spool = SpooledTempFile::new(SPOOL_BYTES_IN_MEMORY);
        Self { consignment, groups: HashMap::new(), full: Vec::new(), gathered_bytes: 0, spool }
    }

    pub(crate) fn add(&mut self, row: &ArchiveRow) {
        let Group { parcel, opening, lines } =
            self.groups.entry((row.tenant.clone(), row.scope)).or_insert_with(|| {
                let (tenant, scope, time) = (row.tenant.clone(), row.scope, row.time);
                Group {
                    parcel: Parcel { tenant, scope, rows: 0, oldest: time, newest: time, bytes: 0, frames: Vec::new() },
                    opening: line::opening(&self.consignment, row),
                    lines: String::new(),
                }
            });
        parcel.rows += 1;
        parcel.oldest = parcel.oldest.min(row.time);
        parcel.newest = parcel.newest.max(row.time);
        let before = lines.len();
        line::write(lines, opening, row);
        self.gathered_bytes += lines.len() - before;
    }

    /// Whether to [`compress`](Self::compress) before adding more.
    pub(crate) fn is_full(&self) -> bool {
        self.gathered_bytes >= WINDOW_BYTES
    }

    pub(crate) fn compress(&mut self) -> io::Result<()> {
        let mut compressor = Compressor::new(ZSTD_LEVEL)?;
        compressor.include_checksum(true)?;
        for Group { parcel, lines, .. } in self.groups.values_mut().filter(|group| !group.lines.is_empty()) {
            let frame = compressor.compress(mem::take(lines).as_bytes())?;
            parcel.frames.push((self.spool.stream_position()?, frame.len()));
            parcel.bytes += frame.len();
            self.spool.write_all(&frame)?;
        }
        let full = self.groups.extract_if(|_, group| group.parcel.bytes >= FULL_PARCEL_BYTES);
        self.full.extend(full.map(|(_, group)| group.parcel));
        self.gathered_bytes = 0;
        Ok(())
    }

    /// Every parcel, by tenant and scope, and the spool that they are read from.
    pub(crate) fn finish(mut self) -> io::Result<(Vec<Parcel>, SpooledTempFile)> {
        self.compress()?;
        let mut parcels = self.full;
        parcels.extend(self.groups.into_values().map(|group| group.parcel));
        parcels.sort_by(|a, b| (&a.tenant, a.scope).cmp(&(&b.tenant, b.scope)));
        Ok((parcels, self.spool))
    }
}
