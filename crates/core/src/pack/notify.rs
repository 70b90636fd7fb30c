//! Reads one of a pack's `[[notify]]`.

use std::sync::Arc;

use super::declared::Declared;
use super::read::Reader;
use super::spanned::Spanned;
use super::variables::sees;
use super::{Errand, Risk, syntax};
use crate::letter::Happening;
use crate::mistake::Mistake;
use crate::run::NoticePlan;

const EVENT_FIELDS: [&str; 5] = ["type", "run", "pack", "link", "data"];

impl Reader<'_> {
    pub(super) fn notice(
        &self,
        spanned: &Spanned<syntax::Notify>,
        tools: &Declared,
    ) -> Result<(NoticePlan, Arc<Errand>), Mistake> {
        let (notify, tool) = (spanned.get_ref(), self.tool_named(&spanned.get_ref().tool, tools)?);
        if tool.risk == Risk::High {
            return self.refuse(
                notify.tool.span(),
                format!("`{}` needs approval, and nobody is asked about a notification", tool.name),
                "lower its `risk`, or use another tool",
            );
        }
        if notify.on.is_empty() {
            return self.refuse(
                spanned.span(),
                "`on` is empty",
                "list the events to tell, such as `run.ended`",
            );
        }
        self.uses.values.take();
        let arguments = self.arguments(&tool, notify.args.as_ref(), spanned.span(), sees::GATE)?;
        self.check_what_it_reads(&notify.on)?;
        let errand = Errand { tool, arguments, output: None, is_command_task: false };
        Ok((NoticePlan { on: notify.on.clone(), needs: errand.needs() }, errand.into()))
    }

    /// A notification that cannot be filled in fails no run, so nobody might ever notice.
    fn check_what_it_reads(&self, on: &[Happening]) -> Result<(), Mistake> {
        for (path, span) in self.uses.values.take() {
            match path.split('.').collect::<Vec<_>>()[..] {
                ["event", field, ..] if !EVENT_FIELDS.contains(&field) => {
                    let mistake =
                        Mistake::unknown("field of a notification's event called", field, EVENT_FIELDS);
                    return Err(self.place(span, mistake));
                }
                ["tasks", ..] if !on.contains(&Happening::RunEnded) => {
                    let cause = "only a notification of `run.ended` sees `tasks`";
                    return self.refuse(span, cause, "read `event.data` instead");
                }
                _ => {}
            }
        }
        Ok(())
    }
}
