//! The workers' consumer groups.

use anyhow::bail;
use rdkafka::admin::{AdminClient, AdminOptions};

use super::{KafkaLog, PATIENCE, options};
use crate::dead_letters;

/// Dead letters that were dealt with stay so.
pub async fn delete(log: &KafkaLog) -> anyhow::Result<()> {
    let admin: AdminClient<_> = options::client(&log.options.for_admin(), log.complaints.clone())?;
    let is_workers = |name: &&str| {
        name.strip_prefix(&log.options.name(""))
            .is_some_and(|own| own != dead_letters::GROUP && !own.contains('.'))
    };
    let all = admin.inner().fetch_group_list(None, PATIENCE)?;
    let own: Vec<String> =
        all.groups().iter().map(|group| group.name()).filter(is_workers).map(Into::into).collect();
    drop(all);
    for name in own {
        if let Some(Err((_, cause))) = admin.delete_groups(&[&name], &AdminOptions::new()).await?.pop() {
            bail!("cannot rewind {name} ({cause}); stop every service first");
        }
    }
    Ok(())
}
