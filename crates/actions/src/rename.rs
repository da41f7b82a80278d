//! Moves tests to new names, a page of their history at a time.

use flakeline_core::Text;
use flakeline_core::event::Body;
use flakeline_core::lease::command::{Action, Command};
use flakeline_core::rename::{Progress, Renaming, Request};
use flakeline_runtime::Context;

use crate::publish::publish_bodies;
use crate::{Result, await_scored, publish_commands};

/// The old names are given up last, so a rename that broke off can be run again, and counts nothing twice.
pub async fn rename(context: &Context, request: &Request, by: Text) -> Result<Progress> {
    request.check()?;
    let prefixes: Vec<_> = request.maps.iter().map(|map| map.old.as_str()).collect();
    let renaming = Renaming::new(&request.maps, context.store.tests_under(&request.repo, &prefixes).await?)?;
    if !request.dry_run && !renaming.moves.is_empty() {
        let history = context.store.history(request.repo.clone(), None, None);
        let history = history.of_tests(renaming.moves.values().map(|moved| moved.from.clone()));
        let page = history.after(request.after.unwrap_or_default()).next_page().await?;
        if let Some(after) = page.last().map(|last| (last.upload.run.at, last.id)) {
            let mut bodies = Vec::new();
            for stored in page {
                bodies.extend(renaming.carry(stored)?.into_iter().map(|batch| Body::Batch(batch.into())));
            }
            await_scored(context, &publish_bodies(context, bodies).await?).await?;
            return Ok(Progress { after: Some(after), moves: Vec::new() });
        }
        hand_over(context, &renaming, &by).await?;
    }
    let mut moves: Vec<_> = renaming.moves.into_values().collect();
    moves.sort_by_cached_key(|moved| moved.from.to_string());
    Ok(Progress { after: None, moves })
}

async fn hand_over(context: &Context, renaming: &Renaming<'_>, by: &Text) -> Result<()> {
    let old: Vec<_> = renaming.moves.values().map(|moved| &moved.from).collect();
    let mut adoptions = Vec::new();
    for (id, state) in context.store.states(&old).await? {
        let moved = &renaming.moves[&id];
        let reason = format!("it was {}", moved.from);
        let mut adoption = Command::new(Action::Adopt, moved.to.clone(), by.clone(), reason);
        if let Some(lease) = state.lease {
            let groups = context.store.signature_groups(&moved.from).await?;
            adoption.inherited = Some(renaming.translate(moved, lease, &groups));
        }
        adoptions.push(adoption);
    }
    await_scored(context, &publish_commands(context, adoptions).await?).await?;
    let farewells = renaming.moves.values().map(|moved| {
        Command::new(Action::Rename, moved.from.clone(), by.clone(), format!("it is now {}", moved.to))
    });
    await_scored(context, &publish_commands(context, farewells.collect()).await?).await.map(drop)
}
