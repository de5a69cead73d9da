/// A table or collection, as the catalog or a sample of its documents shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableDescription {
    /// Its schema, unless that is the connection's own.
    pub schema: Option<String>,
    /// Its name.
    pub name: String,
    /// Its columns in order; a nested field has a dotted name.
    pub columns: Vec<ColumnDescription>,
    /// The tables that refer to it through a foreign key, as `children` would name them.
    pub referrers: Vec<String>,
}

/// A column or field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDescription {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: ColumnKind,
    /// Whether it may be NULL or missing.
    pub nullable: bool,
}

/// What a column holds, as far as a mapping cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Whole numbers.
    Integer,
    /// Decimals or floats.
    Number,
    /// Booleans.
    Bool,
    /// Text.
    Text,
    /// UUIDs whose byte order the store defines.
    Uuid,
    /// Raw bytes.
    Bytes,
    /// Points in time.
    Instant,
    /// Dates and times with no zone.
    Local,
    /// Dates.
    Date,
    /// JSON.
    Json,
    /// Values of any type, as SQLite and MongoDB allow.
    Mixed,
    /// Anything else.
    Other,
}
