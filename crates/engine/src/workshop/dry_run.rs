//! A dry run refuses each call that a real one would refuse to send, and pretends only that the others succeed.

use serde_json::{Value, json};
use tenure_core::conversation::{ToolCall, ToolResult};
use tenure_core::ids::TurnId;
use tenure_core::operation::{CommandLine, Operation, Push};
use tenure_core::pack::{CallScope, Ruling, Tool};
use tenure_core::text::json_or_text;
use tenure_core::time::Time;
use tenure_workspace::Destination;

use super::Trouble;
use super::agent::Desk;

impl Desk {
    /// Gives the operation of a call that is still only held back.
    pub fn vet(&self, tool: &Tool, call: &ToolCall, ruling: &mut Ruling) -> Option<Operation> {
        if !matches!(ruling, Ruling::Withheld(result) if !result.is_error) {
            return None;
        }
        let operation = self.operation_for(tool, &call.parse_arguments().unwrap_or_default());
        operation.inspect_err(|reason| *ruling = self.refusal(reason)).ok()
    }

    /// A command or a push has no arguments to show, so it is given what it would have done.
    pub async fn vet_errand(
        &self,
        tool: &Tool,
        call: &mut ToolCall,
        ruling: &mut Ruling,
    ) -> Result<(), Trouble> {
        let shown = match self.vet(tool, call, ruling) {
            Some(Operation::Command(CommandLine { argv, .. }))
                if json_or_text(&call.arguments) == json!({}) =>
            {
                match &argv[..] {
                    [shell, flag, script] if shell == "sh" && flag == "-c" => json!({"command": script}),
                    _ => json!({"command": argv}),
                }
            }
            Some(Operation::Push(Push { url, token, branch, message })) => {
                let (token, at) = (token.as_deref(), Time::default());
                let to = Destination { url: &url, token, branch: &branch, message: &message, at };
                self.shop.workspaces.fault_of(to).await?.inspect(|reason| *ruling = self.refusal(reason));
                json!({"branch": branch, "message": message})
            }
            _ => return Ok(()),
        };
        call.arguments = self.shop.vault.secrets().redactor.redacted(shown.to_string());
        Ok(())
    }

    fn operation_for(&self, tool: &Tool, args: &Value) -> Result<Operation, String> {
        let secrets = self.shop.vault.secrets();
        let scope = CallScope {
            setting: &self.kit().setting,
            item: self.assignment.item.as_ref(),
            args,
            // Nothing is sent under it, so any will do.
            key: TurnId(0).call_key(&self.id, 0),
            secrets: secrets.of(&self.id.project),
        };
        let operation = tool.operation(&scope).map_err(|unfit| unfit.to_string())?;
        if let Operation::Nats(request) = &operation {
            self.broker_for(request)?.check_size(request)?;
        }
        Ok(operation)
    }

    fn refusal(&self, reason: &str) -> Ruling {
        Ruling::Withheld(ToolResult::refused(self.shop.vault.secrets().redactor.redacted(reason.to_owned())))
    }
}
