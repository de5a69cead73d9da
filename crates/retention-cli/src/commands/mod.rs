//! One file for each family of commands: its arguments, its library calls, and how its results read.

mod activate;
pub(crate) mod archive;
pub(crate) mod certificate;
mod check;
mod history;
pub(crate) mod hold;
pub(crate) mod ledger;
pub(crate) mod paging;
pub(crate) mod policy;
pub(crate) mod preview;
pub(crate) mod proof;
mod rotation;
pub(crate) mod run;
pub(crate) mod state;
pub(crate) mod ticket;

use clap::CommandFactory;
use retention_core::{Actor, RootCrossTenantOperation};

use crate::{
    Result,
    args::{Arguments, Command, Configured},
    config::Config,
    demo, init,
    installation::Installation,
    output::{Output, print},
    problem::Exit,
    serve,
};

pub(crate) async fn dispatch(Arguments { config, actor, command, .. }: Arguments, output: Output) -> Result<Exit> {
    let actor = self::actor(actor.as_deref())?;
    // Whoever can read the configuration can reach its databases, so the command line acts for the platform.
    let root = RootCrossTenantOperation::assume(actor.clone());
    match command {
        Command::Demo { folder } => demo::demo(&folder, root, output).await,
        Command::Init { url } => init::init(&url, &config, &root, output).await,
        Command::Configured(command) => {
            Installation::with(&config, root, async |installation| perform(command, installation, output).await).await
        }
        Command::Token(arguments) => arguments.perform(&Config::read(&config)?, output),
        Command::Ledger(command) => command.perform(&config, root, output).await,
        Command::Certificate(arguments) => arguments.perform(&config, root, actor, output).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "retention", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}

async fn perform(command: Configured, installation: &mut Installation, output: Output) -> Result<Exit> {
    match command {
        Configured::State(command) => command.perform(installation, output).await,
        Configured::Activate { yes } => activate::activate(installation, yes, output).await,
        Configured::Check => check::check(installation, output).await,
        Configured::Preview(arguments) => arguments.perform(installation, output).await,
        Configured::Run { tenant } => run::reply(&run::run(installation, tenant).await?, output),
        Configured::Policy(command) => command.perform(installation, output).await,
        Configured::Floor(command) => command.perform(installation, output).await,
        Configured::Hold(command) => command.perform(installation, output).await,
        Configured::Ticket(command) => command.perform(installation, output).await,
        Configured::Prune { extent, ticket } => {
            run::reply(&run::prune(installation, &extent.into(), &ticket).await?, output)
        }
        Configured::Archive(command) => command.perform(installation, output).await,
        Configured::Serve { listen } => serve::serve(installation, listen, output).await,
        Configured::History { id, paging } => history::history(installation, id, paging, output).await,
    }
}

pub(crate) fn actor(claimed: Option<&str>) -> Result<Actor> {
    // A container may run under a user id that has no name.
    let os_user = whoami::username().unwrap_or_else(|_| "unknown".to_owned());
    Ok(Actor::new(claimed.unwrap_or(&os_user))?.with_os_user(os_user))
}
