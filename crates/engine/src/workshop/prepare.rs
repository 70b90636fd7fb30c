//! A run's own work: it reads the pack and pins the files, and then gives each task what it starts from.

use std::sync::Arc;

use tenure_core::checkpoint::{Checkpoint, Files};
use tenure_core::ids::{Name, UnitId};
use tenure_core::letter::{Inheritance, Inputs, Launch};
use tenure_core::pack::{Origin, Pack};
use tenure_core::paths::PathPolicy;
use tenure_core::run::{Prepare, Prepared, PreparedTask, Run, TaskOrder, TaskStart};
use tenure_core::series::History;
use tenure_workspace::{Merged, Source};

use super::{Trouble, Workshop, settings};
use crate::crew::{Job, Worker};

pub struct Preparer(pub Arc<Workshop>);

impl Worker<Run> for Preparer {
    fn start(&mut self, run: &Run, effect: Prepare) -> Job<Prepared> {
        let (shop, id, launch) = (self.0.clone(), run.id().clone(), run.launch().clone());
        match effect {
            Prepare::Run => Box::pin(async move {
                Ok(shop
                    .settle(plan(&shop, &id, &launch).await)?
                    .unwrap_or_else(|reason| Prepared::Run(Err(reason))))
            }),
            Prepare::Task(order) => Box::pin(async move {
                let task = order.task.clone();
                Ok(Prepared::Task(task, shop.settle(start_task(&shop, &id, &launch, *order).await)?))
            }),
        }
    }
}

async fn plan(shop: &Workshop, run: &UnitId, launch: &Launch) -> Result<Prepared, Trouble> {
    let revision = shop.packs.get(&shop.bus, launch.request.revision).await?;
    let plan = revision.pack.plan(launch, &shop.limits)?;
    let base = match launch.inheritance.as_deref() {
        Some(Inheritance::Fork { from, .. }) => from.files.base.clone(),
        Some(Inheritance::Rerun { base, .. }) => base.clone(),
        None => match shop.settle(pin(shop, &revision.pack, run, launch).await)? {
            Ok(base) => base,
            Err(reason) => return Ok(Prepared::Unpinned(plan, reason)),
        },
    };
    Ok(Prepared::Run(Ok((plan, base))))
}

async fn pin(
    shop: &Workshop,
    pack: &Pack,
    run: &UnitId,
    launch: &Launch,
) -> Result<Option<Checkpoint>, Trouble> {
    let setting = shop.settings.of_inputs(run, Inputs::of(launch).into());
    let (project, secrets, origin) = (&run.project, shop.vault.secrets(), pack.origin(&setting));
    let source = match (launch.request.workspace, &origin) {
        (Some(snapshot), _) => Source::Snapshot(Box::pin(shop.bus.get_blob(snapshot)).await?),
        (None, Ok(Origin::Empty)) => return Ok(None),
        (None, Ok(Origin::Folder(files))) => Source::Files(files),
        (None, Ok(Origin::Git { url, reference, auth })) => {
            let token = auth.and_then(|secret| secrets.of(project).get(secret)).map(String::as_str);
            Source::Git { url, reference: reference.as_deref(), token }
        }
        (None, Err(error)) => {
            return Err(format!("the workspace's source cannot be filled in: {error}").into());
        }
    };
    Ok(Some(Box::pin(shop.workspaces.pin(project, source, &secrets.redactor)).await?))
}

async fn start_task(
    shop: &Workshop,
    run: &UnitId,
    launch: &Launch,
    order: TaskOrder,
) -> Result<PreparedTask, Trouble> {
    let TaskOrder { task, mut inputs, sources, leaves_out_conflicts, has_many_agents } = order;
    let revision = shop.packs.get(&shop.bus, launch.request.revision).await?;
    // A chat is none of the pack's tasks, whatever they are called.
    let task = revision.pack.task(&task).filter(|_| !launch.request.chat);
    if let Some((task, occasion)) = task.zip(launch.occasion.as_ref()) {
        let link = |earlier| shop.settings.link(&UnitId::of_run(run.project.clone(), earlier));
        inputs.history = History::of(&occasion.history, task.history, shop.limits.history_bytes, link);
    }
    let setting = shop.settings.of_inputs(run, inputs.into());
    let items = match task {
        Some(task) => match task.why_it_is_skipped(&setting)? {
            Some(reason) => return Ok(PreparedTask::Skipped(reason)),
            None => task.items(&setting, &shop.limits)?.map(Arc::new),
        },
        None => None,
    };
    let files = merge(shop, &run.project, sources, leaves_out_conflicts).await?;
    Ok(PreparedTask::Due(TaskStart {
        files,
        inputs: settings::share(&shop.bus, setting.inputs().clone(), has_many_agents).await?,
        items,
    }))
}

async fn merge(
    shop: &Workshop,
    project: &Name,
    sources: Vec<(String, Files)>,
    leaves_out_conflicts: bool,
) -> Result<Files, Trouble> {
    let mut ours = Files::default();
    for (source, theirs) in sources {
        if theirs.follows(&ours) {
            ours = theirs;
        } else if !ours.follows(&theirs) {
            match Box::pin(shop.workspaces.merge(
                project,
                (&ours).into(),
                (&theirs).into(),
                &PathPolicy::default(),
            ))
            .await?
            {
                Merged::Unchanged => {}
                Merged::Clean { checkpoint, .. } => ours.keep(checkpoint),
                Merged::Conflicts(_) if leaves_out_conflicts => {}
                Merged::Conflicts(paths) => {
                    let fix = "put one after the other, or choose between them with `files_from`";
                    return Err(format!("the files of `{source}` conflict with those of another task that it starts from, in {}; {fix}", paths.join(", ")).into());
                }
            }
        }
    }
    Ok(ours)
}
