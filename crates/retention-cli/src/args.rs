//! The command line. Each family of subcommands is declared beside its code, in `commands`.

use std::{net::SocketAddr, path::PathBuf};

use chrono::{DateTime, Utc};
use clap::{Args, Parser, Subcommand};
use retention_core::{
    PruneRequest, Scope, TenantId,
    time::{parse_instant, parse_until},
};

use crate::commands::{
    archive::ArchiveCommand,
    certificate::CertificateArguments,
    hold::HoldCommand,
    ledger::LedgerCommand,
    paging::Paging,
    policy::{FloorCommand, PolicyCommand},
    preview::PreviewArguments,
    state::StateCommand,
    ticket::TicketCommand,
};
use crate::serve::{parse_listen, token::TokenArguments};

/// Deletes expired audit records from an application's own databases, and proves it.
#[derive(Parser)]
#[command(
    name = "retention",
    version,
    after_help = "New here? Try `retention demo`, then `retention init URL` on your own database.\n\n\
                  Exit status: 0 done, 1 failed or incomplete, 2 refused before anything changed."
)]
pub(crate) struct Arguments {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE", default_value = "retention.toml", display_order = 100)]
    pub(crate) config: PathBuf,
    /// Print one JSON document
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,
    /// Who acts; recorded beside the operating system's user [default: that user]
    #[arg(long, global = true, value_name = "NAME", display_order = 100)]
    pub(crate) actor: Option<String>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Build a sample audit database, then preview, run and verify
    Demo {
        /// The folder to build it in
        #[arg(value_name = "DIR", default_value = "retention-demo")]
        folder: PathBuf,
    },
    /// Read a database's catalog, and write a starting configuration with its state
    Init {
        /// A postgres://, mysql://, mongodb:// or sqlite:// URL
        url: String,
    },
    #[command(flatten)]
    Configured(Configured),
    /// Sign a short-lived token for `serve` with the shared secret
    Token(TokenArguments),
    /// Export and verify the ledger, and manage its key
    #[command(subcommand)]
    Ledger(LedgerCommand),
    /// Issue or verify the signed proof of one run or prune for one tenant
    Certificate(CertificateArguments),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// The commands that always need an installation.
#[derive(Subcommand)]
pub(crate) enum Configured {
    /// Create or repair the engine's own state
    #[command(subcommand)]
    State(StateCommand),
    /// Show what changed in the rules and what would go, ask, and record them
    Activate {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Test mapping, types, rights and indexes, and count the rows that no rule reaches
    Check,
    /// Count what a run would delete
    Preview(PreviewArguments),
    /// Delete the expired rows
    Run {
        /// Only this tenant; may be repeated
        #[arg(long, value_name = "T", allow_negative_numbers = true)]
        tenant: Vec<TenantId>,
    },
    /// Read and save tenants' retention periods
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Read and set a tenant's contractual floors
    #[command(subcommand)]
    Floor(FloorCommand),
    /// Place, release and list legal holds
    #[command(subcommand)]
    Hold(HoldCommand),
    /// Request, approve and verify manual prunes
    #[command(subcommand)]
    Ticket(TicketCommand),
    /// Delete one tenant's rows before a date, on an approved ticket
    Prune {
        #[command(flatten)]
        extent: Extent,
        /// The approved ticket
        #[arg(long)]
        ticket: String,
    },
    /// List past runs and say whether one is overdue, or show one run
    History {
        /// A run's id
        id: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Verify and read the rows that were archived before deletion
    #[command(subcommand)]
    Archive(ArchiveCommand),
    /// Serve the HTTP API and the console, and run on the schedule
    Serve {
        /// The address [default: `http.listen`, or else 127.0.0.1:8080]
        #[arg(long, value_name = "IP:PORT", value_parser = parse_listen)]
        listen: Option<SocketAddr>,
    },
}

#[derive(Args)]
pub(crate) struct Tenant {
    /// The tenant's id
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    pub(crate) tenant: TenantId,
}

#[derive(Args)]
pub(crate) struct Scopes {
    /// Only this scope; may be repeated
    #[arg(long, value_name = "S", value_delimiter = ',')]
    pub(crate) scope: Option<Vec<Scope>>,
}

#[derive(Args)]
pub(crate) struct RowTimes {
    /// The earliest row time covered
    #[arg(long, value_name = "D", value_parser = parse_instant)]
    pub(crate) from: Option<DateTime<Utc>>,
    /// The latest row time covered; a bare date covers its whole day
    #[arg(long, value_name = "D", value_parser = parse_until)]
    pub(crate) until: Option<DateTime<Utc>>,
}

/// The rows of a ticket or prune.
#[derive(Args)]
pub(crate) struct Extent {
    #[command(flatten)]
    tenant: Tenant,
    /// Rows strictly before this date go; a bare date is midnight, UTC
    #[arg(long, value_name = "D", value_parser = parse_instant)]
    before: DateTime<Utc>,
    #[command(flatten)]
    scopes: Scopes,
}

impl From<Extent> for PruneRequest {
    fn from(Extent { tenant: Tenant { tenant }, before, scopes }: Extent) -> Self {
        Self { tenant, before, scopes: scopes.scope }
    }
}
